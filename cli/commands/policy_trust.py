"""fumehood policy trust"""

import os
import sys
from collections.abc import Iterator

from fumehood.base.documents import read_bytes
from fumehood.base.errors import FumehoodError
from fumehood.base.paths import lineage
from fumehood.base.status import NO, YES
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser
from fumehood.observer.receipt.text import section
from fumehood.policy import kinds
from fumehood.policy.hazards import Hazards
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.sources import PROJECT_FILE
from fumehood.policy.sources.gather import presets_of
from fumehood.policy.sources.trust import TrustStore
from fumehood.policy.spelling import Anchors, expand
from fumehood.session.client.caller import Caller, current_folder, home_of, rights_of
from fumehood.session.client.request import settings_folders
from fumehood.session.client.saved import project_rules, remember
from fumehood.state.policy_info import own_scratch

# Any other rule is listed as allowing, so that a new one is never taken for harmless.
_RESTRICTIONS = (
    *("deny_write", "deny_write_existing", "deny_read", "deny_sockets", "deny_exec", "deny_commands"),
    *("ask_commands", "network_enabled", "private_tmp", "scrub_env", "coarse_feedback"),
    *("hide_home", "watch_read", "private_net", "unattended"),
)


def _settings(source: RuleSource) -> list[tuple[str, str]]:
    """Each value that is set, beside its field."""
    return [
        (field, text) for field, row in source.rows.items() for text in row.kind.texts(getattr(source, field))
    ]


def _meaning(field: str, text: str, source: RuleSource, anchors: Anchors) -> str:
    """Where a path leads now, since a link or a variable may make a wide one look narrow."""
    is_path = source.rows[field].kind in (kinds.PATHS, kinds.SOCKETS) or field == "docker_socket"
    if field == "credentials":
        return " (sends that variable's value there)"
    if not is_path or text.startswith(("@", ":")):
        return ""
    try:
        places = expand(text.removeprefix("unix://"), anchors)
    except FumehoodError as error:
        raise FumehoodError(f"{source.source}: {error.cause}", error.fix) from None
    paths = [os.path.realpath(os.path.join(folder, rest.lstrip("/"))) for folder, rest in places]
    hazards = Hazards(Policy(home=anchors.home), {}, os.path.realpath)
    warn = hazards.of_socket if field == "allow_sockets" else hazards.warning
    warnings = filter(None, map(warn, paths if field in ("roots", "allow_write", "allow_sockets") else ()))
    now = (f" (now {path})" for path in paths if path != text)
    return "".join((*now, *(f" (take care: {each})" for each in warnings)))


def _review(source: RuleSource, earlier: RuleSource | None, caller: Caller) -> Iterator[tuple[str, str]]:
    """Each line beside the title of its section."""
    anchors = Anchors(home_of(caller.user, caller.environment), source.folder or "/", caller.environment)
    now, before = _settings(source), _settings(earlier or source)
    for field, text in now:
        row = source.rows[field]
        restricts = field in _RESTRICTIONS or isinstance(row.kind, kinds.Limit)
        line = f"{row.key} {text}{_meaning(field, text, source, anchors)}"
        yield "restricts" if restricts else "allows", line + "  [new]" * ((field, text) not in before)
    for field, text in before:
        if (field, text) not in now:
            yield "no longer", f"{source.rows[field].key} {text}"


def _rules_if_valid(file: str, content: bytes | None) -> RuleSource | None:
    try:
        return None if content is None else project_rules(file, content)
    except FumehoodError:
        return None


def _is_agreed() -> bool:
    """A script's call is its answer. Someone who pages the review is still asked."""
    if not sys.stdin.isatty():
        return True
    sys.stdout.flush()
    print("Trust it? [y/N] ", end="", flush=True, file=sys.stdout if sys.stdout.isatty() else sys.stderr)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _trust(files: list[str], store: TrustStore, caller: Caller) -> int:
    with rights_of(caller):
        if not (file := next(filter(os.path.lexists, files), None)):
            raise FumehoodError(
                f"there is no {PROJECT_FILE} in {current_folder()}, or above it",
                f"Save the project's rules as {PROJECT_FILE} in its top folder.",
            )
        # Read once: what is shown is what gets trusted, whatever happens to the file meanwhile.
        content, earlier = read_bytes(file, "policy file"), store.content_of(file)
    source = project_rules(file, content)
    presets_of([source])
    sections: dict[str, list[str]] = {"allows": [], "restricts": [], "no longer": []}
    before = _rules_if_valid(file, earlier)
    with rights_of(caller):
        for title, line in _review(source, before, caller):
            sections[title].append(line)
    sections["allows"] = sections["allows"] or ["nothing beyond the default policy"]
    print(printable(file) + "\n" + "".join(map(section, sections, sections.values())), end="")
    if content == earlier:
        print("It is trusted already.")
        return YES
    if not _is_agreed():
        print("Nothing was changed.")
        return NO
    try:
        with rights_of(caller):
            store.trust(file, content)
    except OSError as error:
        raise FumehoodError(
            f"cannot note your trust in {store.folder}: {error.strerror}",
            "Check HOME and XDG_CONFIG_HOME, and that you may write there.",
        ) from None
    print("Trusted until it changes. `fumehood policy trust --revoke` takes that back.")
    return YES


def _revoke(files: list[str], store: TrustStore, caller: Caller) -> int:
    with rights_of(caller):
        if file := next((each for each in files if os.path.lexists(store.copy_of(each))), None):
            store.revoke(file)
    print(printable(f"{file} is no longer trusted." if file else f"No {PROJECT_FILE} is trusted here."))
    return YES


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("--revoke", action="store_true", help="stop loading it")
    options = invocation.parse(parser)
    invocation.is_root()
    # The kernel is what refuses it. This says why, even where another HOME would make it seem to work.
    if own_scratch():
        raise FumehoodError("no session can give trust, or take it back", "Ask the user to run this outside.")
    caller = invocation.caller
    folder, usual = settings_folders(caller)
    files = [os.path.join(each, PROJECT_FILE) for each in lineage(current_folder())]
    if options.revoke:
        return _revoke(files, TrustStore(folder), caller)
    if (status := _trust(files, TrustStore(folder), caller)) == YES:
        remember(caller, folder, usual)
    return status
