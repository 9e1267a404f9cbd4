"""What to offer as an argument's value. An argument is known by its choices, its placeholder or its flag.

All of it is read with the caller's own rights: a Tab never calls sudo or the service.
"""

import argparse
import os
import re
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple, NoReturn

from fumehood.base.text import command_line, printable
from fumehood.state.folder import StateFolder

# "command" is a whole command line, which begins after the first `--`.
ShellAdds = Literal["nothing", "files", "folders", "programs", "command"]

_PLACEHOLDERS: dict[str, ShellAdds] = {
    **dict.fromkeys(("FILE", "PATH", "P", "GLOB", "SOCKET", "TARGET", "DEST"), "files"),
    **dict.fromkeys(("PROGRAM", "SCRIPT", "WORDS"), "programs"),
    "DIR": "folders",
}
_FOR_LIVE_SESSIONS = ("exec", "grant", "stop")
_MOST_IDS = 20
_WIDTH = 100
_PATIENCE_SECONDS = 3


class Offer(NamedTuple):
    words: Mapping[str, str] = {}  # each with a description; the shell picks those that match
    shell_adds: ShellAdds = "nothing"

    def text(self) -> str:
        """What the shell is to add, and then a line for each word: the word, a tab and the description.

        Records come from other hosts too. So a word that any shell would need quoted is left out.
        """
        return f"{self.shell_adds}\n" + "".join(
            f"{word}\t{printable(about)[:_WIDTH]}\n"
            for word, about in self.words.items()
            if re.fullmatch(r"[\w.,-]+", word, re.ASCII)
        )


class Typed(NamedTuple):
    command: str
    positionals: list[str]  # before the cursor's word
    current: str
    state_dir: str | None

    def state(self) -> StateFolder:
        return StateFolder.chosen(self.state_dir, os.environ)


class _TooSlowError(Exception):
    """A supervisor or a file system hangs, and the user's shell with it."""


def values_of(action: argparse.Action, typed: Typed) -> Offer:
    if action.choices:
        return Offer(dict.fromkeys(map(str, action.choices), ""))
    # Choices that a command checks by itself, for a better error, or because commas may join them.
    if listed := re.search(r"\b(one|any) of:? ([\w-]+(?:, ?[\w-]+)+)$", action.help or ""):
        before = typed.current[: typed.current.rfind(",") + 1] if listed[1] == "any" else ""
        items = listed[2].replace(",", " ").split()
        return Offer({before + item: "" for item in items if item not in before.split(",")})
    if action.dest == "record":
        return Offer(_looked_up(lambda: _sessions(typed, any_readable=True)), "files")
    if action.metavar == "SESSION":
        return Offer(_looked_up(lambda: _sessions(typed, any_readable=False)))
    if (typed.command, action.dest) == ("asks", "id"):
        return Offer(_looked_up(lambda: _asks(typed)))
    if names := _NAMES.get(next(reversed(action.option_strings), "")):
        return Offer(_looked_up(lambda: dict.fromkeys(names(), "")))
    return Offer(shell_adds=_PLACEHOLDERS.get(str(action.metavar), "nothing"))


def _looked_up(look: Callable[[], dict[str, str]]) -> dict[str, str]:
    """A prompt is no place for an error. The command itself will tell of it."""

    def give_up(*_: object) -> NoReturn:
        raise _TooSlowError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_PATIENCE_SECONDS)
    try:
        with suppress(Exception):
            return look()
        return {}
    finally:
        signal.alarm(0)


def _sessions(typed: Typed, *, any_readable: bool) -> dict[str, str]:
    """Every name, but only the latest of the ids that match."""
    state, names, ids = typed.state(), dict[str, str](), dict[str, str]()
    for each in state.summaries():
        is_visible = any_readable or os.getuid() in (0, each.uid)
        if is_visible and (typed.command not in _FOR_LIVE_SESSIONS or state.is_uncleared(each.session)):
            about = f"{each.state}: {command_line(each.command)}"
            # No name that `run` accepts can pass for a flag.
            if each.name and each.name[0].isalnum():
                names.setdefault(each.name, about)
            if each.session.isalnum() and each.session.startswith(typed.current):
                ids[each.session] = about
    latest = {"last": "your latest session", "here": "your latest session in this folder"}
    return latest | names | dict(list(ids.items())[:_MOST_IDS])


def _asks(typed: Typed) -> dict[str, str]:
    """None to approve. The agent could have put another ask in place of the one that the person read."""
    from fumehood.cli.commands.asks import waiting_asks

    if (verb := typed.positionals[0]) not in ("refuse", "answer"):
        return {}
    asks, _ = waiting_asks(typed.state())
    return {ask["id"]: ask["what"] for ask in asks if verb == "refuse" or ask["kind"] == "question"}


def _presets() -> list[str]:
    from fumehood.policy.sources.preset_files import preset_names

    return preset_names()


def _event_kinds() -> list[str]:
    from fumehood.observer.replay.events import KINDS

    return ["file", *KINDS]


def _users() -> list[str]:
    import pwd

    return [user.pw_name for user in pwd.getpwall()]


def _groups() -> list[str]:
    import grp

    return [group.gr_name for group in grp.getgrall()]


_NAMES: dict[str, Callable[[], list[str]]] = {
    "--preset": _presets,
    "--kind": _event_kinds,
    "--user": _users,
    "--group": _groups,
    "--responders": _groups,
    "--keep-env": lambda: list(os.environ),
}
