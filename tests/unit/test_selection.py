"""The lists behind `make check` and the guests keep up with the tests."""

from itertools import chain

from tests.selection import FOLDERS_NOT_IN_QUICK, FOR_A_MEMBER, IN_GUESTS, QUICK, SLOW_IN_GUESTS, TESTS


def names_a_test(entry):
    place, _, name = entry.partition("::")
    path = TESTS / place
    return path.exists() and (not name or f"\ndef {name}(" in path.read_text())


def test_each_entry_names_a_test():
    assert [
        entry
        for entry in chain(QUICK, FOR_A_MEMBER, SLOW_IN_GUESTS, *IN_GUESTS.values())
        if not names_a_test(entry)
    ] == []


def test_the_quick_check_has_an_entry_for_each_folder():
    folders = {path.relative_to(TESTS).parts[0] for path in TESTS.glob("*/**/test_*.py")}
    assert folders - {entry.split("/")[0] for entry in QUICK} == set(FOLDERS_NOT_IN_QUICK)
