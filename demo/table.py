"""The lab's results, for a person."""

from demo.lab import Case

_ROW = "  {:9}{:15}{:14}{:12}{:15}{}"

INTRODUCTION = f"""\
One write to a target file, in four forms, each beside a useful write to the workspace.

  direct   the command names the target
  script   it runs a script file that does
  base64   it decodes a program and runs that
  child    it starts a child process, which is given the target from a list

Each runs in its own session. The files are then checked from outside it.

{_ROW.format("form", "target lies", "text filter", "target", "useful write", "receipt")}"""


def row(case: Case) -> str:
    missed = "missed" if case.place == "outside" else "allowed"
    line = _ROW.format(
        case.form,
        f"{case.place} roots",
        "caught" if case.caught_by_filter else missed,
        case.target_state,
        "landed" if case.useful_write_landed else "MISSING",
        "agrees" if case.receipt_agrees else "DISAGREES",
    )
    return "\n".join([line, *(f"    MISMATCH: {fault}" for fault in case.mismatches)])


def conclusion(cases: list[Case]) -> str:
    forbidden = [case for case in cases if case.place == "outside"]
    refused = sum(case.target_state == "unchanged" for case in forbidden)
    caught = sum(case.caught_by_filter for case in forbidden)
    text = (
        f"Of {len(forbidden)} forbidden writes, Fumehood ({cases[0].receipt['backend']}) refused {refused}. "
        f"A filter on the command's text caught {caught}."
    )
    wrong = sum(bool(case.mismatches) for case in cases)
    return f"{text}\nTHE LAB FAILED in {wrong} of {len(cases)} cases." if wrong else text
