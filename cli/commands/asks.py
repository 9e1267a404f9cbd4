"""fumehood asks"""

import argparse
import os
import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import COULD_NOT_TELL, YES
from fumehood.base.text import command_line, named, printable
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.observer.receipt.text import section
from fumehood.policy.model import Policy
from fumehood.protocol import control
from fumehood.protocol.messages import WaitingAsk
from fumehood.state.folder import StateFolder

_DECISIONS = {"approve": "approved", "refuse": "refused", "answer": "answered"}
_MOST_RULES = 12


class ListedAsk(WaitingAsk):
    name: str | None  # of its session
    user: str


def waiting_asks(state: StateFolder) -> tuple[list[ListedAsk], list[FumehoodError]]:
    """The asks, oldest first, and what hid any. A session that ends meanwhile has none."""
    asks: list[ListedAsk] = []
    silent: list[FumehoodError] = []
    for summary in filter(None, map(state.summary, state.uncleared())):
        if summary.is_live and os.getuid() in (0, summary.uid):
            try:
                found = control.waiting_asks(state, summary.session)
                asks += ({**ask, "name": summary.name, "user": summary.user} for ask in found)
            except control.NoAnswerError as error:
                silent.append(error)
            except control.GoneError:
                continue
    return sorted(asks, key=lambda ask: ask["asked_at"]), silent


def _rules_in_force(ask: ListedAsk) -> list[str]:
    keys: dict[str, list[str]] = {}
    for key, value in Policy.from_json(dict(ask["policy"])).settings():
        keys.setdefault(key, []).append(value)
    return [f"{key}: {named(values, _MOST_RULES)}" for key, values in keys.items()]


def _text(ask: ListedAsk) -> str:
    process, name = ask["process"], f" ({ask['name']})" if ask["name"] else ""
    is_host = ask["kind"] == "host"
    verb = "answer {} TEXT" if ask["kind"] == "question" else "approve {}"
    # Only the session's own command has run nothing yet when it is held.
    asker = command_line(process["argv"], 300) or ("unknown" if process["id"] else "the session's command")
    sections = {
        "asks" if ask["kind"] == "question" else "wants": [ask["what"]],
        "program": [process["program"]] if "program" in process else [],
        "process": [f"pid {process['pid']}, in {process['cwd']}: {asker}"],
        "because": [ask["rule"]] if ask["rule"] else [],
        "rules": _rules_in_force(ask),
        "settle": [
            f"fumehood asks {verb.format(ask['id'])}; it is refused at {ask['expires_at'][11:19]} UTC",
            *["that lets through what waits now; add --for-session for later connects too"] * is_host,
        ],
    }
    headline = printable(f"ask {ask['id']} of session {ask['session']}{name}, run as {ask['user']}")
    return f"{headline}\n" + "".join(map(section, sections, sections.values()))


def _check_words(parser: Parser, options: argparse.Namespace) -> None:
    if (options.verb == "list") != (options.id is None):
        parser.error("`list` takes no ID, and the others need one")
    if options.verb == "answer" and not "".join(options.text).strip():
        parser.error("`answer` needs the text")
    if options.for_session and options.verb != "approve":
        parser.error("--for-session goes with `approve`")


def _with_text_set_apart(words: list[str]) -> list[str]:
    """A reason may name a flag, as in `refuse ID use --dry-run`. A leading space makes it text."""
    own = ("--state-dir", "--json", "--for-session", "--help", "-h", "--")
    first = next((index + 2 for index, word in enumerate(words) if word in _DECISIONS), len(words))
    text = (
        f" {word}" if word.startswith("-") and word.partition("=")[0] not in own else word
        for word in words[first:]
    )
    return [*words[:first], *text]


def main(parser: Parser, invocation: Invocation) -> int:
    parser.usage = (
        "fumehood asks [list] [--json] | approve ID [--for-session] | refuse ID [REASON] | answer ID TEXT"
    )
    parser.add_argument(
        "verb", nargs="?", choices=("list", *_DECISIONS), default="list", help="default: list"
    )
    parser.add_argument("id", nargs="?", type=not_empty, metavar="ID", help="an ask's whole id")
    parser.add_argument("text", nargs="*", metavar="TEXT", help="the agent is told it")
    parser.add_argument(
        "--for-session", action="store_true", help="approve a host for the rest of the session, as a grant"
    )
    parser.add_json()
    options = parser.parse_intermixed_args(_with_text_set_apart(invocation.arguments[1:]))
    _check_words(parser, options)
    state = invocation.state(options)
    waiting, silent = waiting_asks(state)
    sys.stderr.write("".join(error.lines() for error in silent))
    if options.verb == "list":
        if options.json:
            print_json(waiting)
        elif waiting or not silent:
            print("\n".join(map(_text, waiting)) or "nothing is waiting\n", end="")
        return COULD_NOT_TELL if silent else YES
    # The whole id, since an agent could add an ask that a prefix would fit too.
    ask = next((each for each in waiting if each["id"] == options.id), None)
    if ask is None:
        raise FumehoodError(f"no ask {options.id} of yours is waiting", "See `fumehood asks list`.")
    decision = _DECISIONS[options.verb]
    text = " ".join(word.strip() for word in options.text) or None
    if (for_session := options.for_session) and ask["kind"] != "host":
        raise FumehoodError(f"ask {ask['id']} is not for a host", "Approve it without --for-session.")
    control.decide(
        state, ask["session"], ask["id"], decision, text, invocation.sudo_user(), for_session=for_session
    )
    print(printable(f"{decision}{' for the session' * for_session}: {ask['what']}"))
    return YES
