"""fumehood verify"""

import argparse
import os
import re
import shlex
from collections.abc import Iterator
from typing import Literal, TypedDict

from fumehood.base.documents import read_document
from fumehood.base.status import NO, YES
from fumehood.base.text import counted, named, printable
from fumehood.cli.bundle_check import Finding, check_members, is_of_this_version, spoilt_by
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.cli.record import add_record, locate, open_source
from fumehood.observer.log.bundle_folder import UnpackedBundle
from fumehood.observer.log.bundle_members import BundleMembers
from fumehood.observer.log.bundle_reader import DamagedMemberError
from fumehood.observer.log.bundle_writer import CONTENT_FOLDER, LOG
from fumehood.observer.log.chain import Chain
from fumehood.observer.log.chain_block import Fault
from fumehood.observer.log.chain_verdict import first_fault, placed
from fumehood.observer.log.reader import LogLines
from fumehood.observer.metrics import SUMMARY_NAME

_MOST_NAMED = 10


class _Extent(TypedDict):
    events: int
    lines: int


class _FaultReport(TypedDict):
    code: str
    text: str
    first_line: int | None
    last_line: int | None


class _MembersReport(TypedDict):
    vouched: list[str]
    unvouched: list[str]
    why: str | None
    fix: str | None
    contents_missing: int | None


class _Report(_Extent):
    intact: bool
    session: str | None
    ended: bool
    seal: str | None
    signature: Literal["unsigned", "unchecked", "valid", "invalid"]
    vouched: _Extent | None  # by the seal that was given
    fault: _FaultReport | None
    members: _MembersReport | None  # of a bundle, other than its log and its manifest


def _seal(text: str) -> str:
    # As `jq .seal` prints it, too.
    seal = text.strip().strip('"').lower()
    if not re.fullmatch("[0-9a-f]{64}", seal):
        raise argparse.ArgumentTypeError("a seal is 64 hex digits, as under `seal` on a receipt")
    return seal


def _fault_report(fault: Fault) -> _FaultReport:
    code, text, first_line, last_line = fault
    return {"code": code, "text": text, "first_line": first_line, "last_line": last_line}


def _members_report(finding: Finding, record: str) -> _MembersReport:
    fix = f"Make them anew from the log: fumehood export {shlex.quote(record)} -o NEW.zip"
    return {
        "vouched": finding.vouched,
        "unvouched": finding.unvouched,
        "why": finding.why,
        "fix": fix if finding.why else None,
        "contents_missing": finding.contents_missing,
    }


def _signature(
    chain: Chain | None, fault: Fault | None, *, has_key: bool
) -> Literal["unsigned", "unchecked", "valid", "invalid"]:
    if chain and not chain.is_signed:
        return "unsigned"
    if has_key and fault and fault.code == "signature":
        return "invalid"
    return "valid" if has_key and not fault else "unchecked"


def _words_on_origin(report: _Report, *, has_key: bool) -> Iterator[str]:
    if report["signature"] == "valid":
        yield "Every seal is signed by the given key, so the log comes from the host that holds it."
    elif report["signature"] == "unchecked":
        yield "The seals are signed. To check that, give --key the host's keys/seal.pub."
    elif has_key:
        yield "NOT PROVEN: the record is unsigned, so the key says nothing of where it comes from."
    else:
        yield "The record is unsigned."


def _report(
    chain: Chain | None, fault: Fault | None, members: _MembersReport | None, *, has_key: bool
) -> _Report:
    vouched = chain.vouched if chain else None
    return {
        "intact": fault is None,
        "session": chain.session if chain else None,
        "ended": bool(chain and chain.has_ended),
        "events": chain.head.through + 1 if chain else 0,
        "lines": chain.head.line if chain else 0,
        "seal": (chain.head.hash or None) if chain else None,
        "signature": _signature(chain, fault, has_key=has_key),
        "vouched": {"events": vouched.through + 1, "lines": vouched.line} if vouched else None,
        "fault": _fault_report(fault) if fault else None,
        "members": members,
    }


def _listed(names: list[str]) -> str:
    return named([name[:80] for name in names], _MOST_NAMED)


def _words_on_members(members: _MembersReport) -> Iterator[str]:
    derived = [name for name in members["vouched"] if not name.startswith(f"{CONTENT_FOLDER}/")]
    contents = len(members["vouched"]) - len(derived)
    if matching := derived + [counted(contents, "file content")] * bool(contents):
        yield f"These match the log: {', '.join(matching)}."
    if missing := members["contents_missing"]:
        yield f"The bundle lacks the content of {counted(missing, 'changed file')}; the manifest says which."
    if members["unvouched"]:
        yield f"NOT VOUCHED FOR: {_listed(members['unvouched'])}"
    if members["why"] and members["fix"]:
        yield f"They may say anything: {members['why']}."
        yield members["fix"]


def _words(report: _Report, fault: Fault | None, stated: str | None, *, has_key: bool) -> Iterator[str]:
    events, vouched = counted(report["events"], "event"), report["vouched"]
    members = report["members"]
    if fault:
        yield f"NOT INTACT ({fault.code}): {placed(fault)}"
        if fault.first_line and report["lines"]:
            yield f"The chain holds through line {report['lines']} ({events})."
    else:
        proviso = ", but NOT ALL of the bundle is vouched for" if members and members["unvouched"] else ""
        verdict = "intact" if report["ended"] else "intact so far"
        yield f"{verdict}: {events} of session {report['session']}{proviso}"
        yield f"seal {report['seal']}"
        if not report["ended"]:
            why = (
                "its supervisor died"
                if stated == "abandoned"
                else "it was live"
                if stated
                else "why is unknown"
            )
            yield f"The log stops before the session's end: {why}."
        yield from _words_on_origin(report, has_key=has_key)
    if vouched and (later := report["events"] - vouched["events"]):
        yield (
            f"The given seal vouches only through line {vouched['lines']} "
            f"({counted(vouched['events'], 'event')}), not for the {later:,} after."
        )
    elif vouched:
        yield f"The given seal vouches for {'that much' if fault else 'the whole log'}."
    elif not fault and report["signature"] != "valid":
        yield "Anyone can rewrite a log with its chain. To rule that out, give --seal a seal kept elsewhere."
    if members:
        yield from _words_on_members(members)


def _unpacked(record: str, path: str) -> UnpackedBundle | None:
    """If a folder was named that holds more than a session's own does."""
    if path != os.path.join(record, LOG):
        return None
    folder = UnpackedBundle(record)
    is_plain = all(name == LOG or name.startswith(SUMMARY_NAME) for name in (*folder.members, *folder.strays))
    return None if is_plain else folder


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser)
    parser.add_argument("--seal", type=_seal, metavar="HASH", help="a seal that was kept elsewhere")
    parser.add_argument(
        "--key", type=not_empty, metavar="FILE", help="the public key of the host that made the record"
    )
    parser.add_json()
    options = invocation.parse(parser)
    key = None
    if has_key := options.key is not None:
        from fumehood.observer.log.signatures import PublicKey

        key = PublicKey(read_document(options.key, "key"), options.key)
    path, chain, stated, finding = locate(invocation, options), None, None, None
    bundle: BundleMembers | None = _unpacked(options.record, path)
    try:
        with open_source(path) as source:
            # An unpacked bundle of another version has only its log judged.
            listed = bundle if bundle and is_of_this_version(bundle) else source.bundle
            stated = listed.manifest.state if listed and listed.manifest else source.stated
            bundle = bundle or source.bundle
            chain = Chain(LogLines(source.file, path), options.seal, is_live=source.is_supervised, key=key)
            fault = first_fault(chain, options.seal, stated, listed)
            if bundle and not fault:
                finding = check_members(bundle)
                fault = finding.fault
    except DamagedMemberError as error:
        fault = Fault("member", error.cause)
    if bundle and fault:
        finding = spoilt_by(fault, bundle)
    report = _report(
        chain, fault, _members_report(finding, options.record) if finding else None, has_key=has_key
    )
    if options.json:
        print_json(report)
    else:
        print(*map(printable, _words(report, fault, stated, has_key=has_key)), sep="\n")
    return NO if fault or (has_key and report["signature"] != "valid") else YES
