"""What a command gives back."""

import subprocess
from dataclasses import dataclass, field
from typing import Any

from fumehood.api.receipt import Change, Denial, Receipt, Run
from fumehood.base.errors import FumehoodError
from fumehood.base.text import command_line, named, printable

_MOST_CHANGES = 20


def _clipped(output: bytes | str | None, most: int) -> str:
    text = (output.decode(errors="replace") if isinstance(output, bytes) else output or "").rstrip("\n")
    if len(text) <= most:
        return text
    # An error is usually at the end.
    start, end = text[: most // 4], text[len(text) - most * 3 // 4 :]
    return f"{start}\n[{len(text) - len(start) - len(end):,} characters are left out]\n{end}"


@dataclass(frozen=True)
class ExecResult:
    """The lists are of this command and its descendants, whatever else runs in the session."""

    args: list[str]
    exit_code: int  # 128+N after signal N
    stdout: Any  # bytes, or str with `text`; None unless it was captured
    stderr: Any
    changed: list[Change] = field(repr=False)
    denied: list[Denial]
    ran: list[Run] = field(repr=False)
    complete: bool  # no event was lost meanwhile
    feedback: str = field(repr=False)  # for a model: what was refused and why; empty if nothing was
    timed_out: bool = False

    @property
    def returncode(self) -> int:
        return self.exit_code

    def check_returncode(self) -> None:
        if self.exit_code:
            raise CommandError(self)

    def for_model(self, max_output: int = 10_000) -> str:
        """All of it as the text of a tool's result."""
        changes = [f"{each.change} {each.path[:300]}" for each in self.changed]
        parts = (
            _clipped(self.stdout, max_output),
            # If the program itself was refused, this is Fumehood's advice for a person.
            _clipped(self.stderr, max_output) if self.ran or not self.denied else "",
            "The command timed out, and was ended." if self.timed_out else f"Exit status {self.exit_code}.",
            printable(f"Changes: {named(changes, _MOST_CHANGES)}") if changes else "",
            self.feedback,
        )
        return "\n".join(filter(None, parts))


@dataclass(frozen=True, kw_only=True)
class RunResult(ExecResult):
    receipt: Receipt = field(repr=False)
    warnings: list[str]


class CommandError(FumehoodError, subprocess.CalledProcessError):
    """With `check`: the status was not 0."""

    def __init__(self, result: ExecResult) -> None:
        refused = [f"{each.kind} {each.target} ({each.rule})" for each in result.denied if each.enforced]
        self.cause = f"`{command_line(result.args, 200)}` exited with {result.exit_code}"
        self.fix = printable(f"It was refused: {named(refused)}.") if refused else "See its output."
        subprocess.CalledProcessError.__init__(
            self, result.exit_code, result.args, result.stdout, result.stderr
        )
        self.result = result


class TimeoutExpired(FumehoodError, subprocess.TimeoutExpired):
    """The command has been ended. `result` has what it did until then."""

    def __init__(self, result: ExecResult, timeout: float) -> None:
        self.cause = f"`{command_line(result.args, 200)}` timed out after {timeout:g} s, and was ended"
        self.fix = "Raise `timeout`, or see in `result` how far it got."
        subprocess.TimeoutExpired.__init__(self, result.args, timeout, result.stdout, result.stderr)
        self.result = result
