"""Weighs a log's chain against what is known from outside it: a kept seal, its state, its manifest."""

from typing import TYPE_CHECKING

from fumehood.observer.log.chain import Chain
from fumehood.observer.log.chain_block import Fault

if TYPE_CHECKING:
    from fumehood.observer.log.bundle_members import BundleMembers

UNFINISHED = ("running", "kept", "abandoned")


def first_fault(
    chain: Chain, kept: str | None, stated: str | None, bundle: "BundleMembers | None"
) -> Fault | None:
    if chain.fault:
        return chain.fault
    if stated == "exited" and not chain.has_ended:
        return Fault.at(chain.head.line, "cut", "the log stops here, though the session ran to its end")
    # Whoever kept the very last seal knows that the log went no further then.
    if stated not in UNFINISHED and chain.vouched != chain.head and (fault := chain.early_stop()):
        return fault
    if kept and not chain.vouched:
        cause = "rewritten" if chain.has_ended else "cut or rewritten"
        return Fault(
            "seal", f"the given seal is not in the chain: the log was {cause}, or is another session's"
        )
    if bundle and bundle.manifest:
        if bundle.manifest.seal != chain.head.hash:
            return Fault("seal", "the chain does not end in the manifest's seal: one of them was changed")
        for difference in bundle.differences():
            return Fault("member", difference)
    return None


def placed(fault: Fault) -> str:
    if fault.first_line is None:
        return fault.text
    if fault.first_line == fault.last_line:
        return f"line {fault.first_line}: {fault.text}"
    return f"lines {fault.first_line} to {fault.last_line}: {fault.text}"
