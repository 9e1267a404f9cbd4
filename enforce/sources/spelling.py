"""Finds what a misspelt word was meant to be."""

from collections.abc import Iterable


def closest(word: str, known: Iterable[str]) -> str | None:
    import difflib

    by_letters = {_letters(each): each for each in known}
    matches = difflib.get_close_matches(_letters(word[:80]), by_letters, n=1, cutoff=0.65)
    return by_letters[matches[0]] if matches else None


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))
