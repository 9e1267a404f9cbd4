"""The one error type that reaches a user."""

from fumehood.base.text import printable


class FumehoodError(Exception):
    """Something the user can mend: one line says what is wrong, and one how to put it right."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}. {self.fix}"

    def lines(self) -> str:
        return f"fumehood: {printable(self.cause)}\n{printable(self.fix)}\n"


def explain(error: BaseException) -> FumehoodError:
    """Any failure in the form that users are shown."""
    if isinstance(error, FumehoodError):
        return error
    if isinstance(error, OSError):
        subject = "" if error.filename is None else f"{error.filename}: "
        return FumehoodError(
            f"{subject}{error.strerror or error}", "Mend that, or run `fumehood doctor` to check this host."
        )
    return FumehoodError(
        f"internal error: {type(error).__name__}: {error}",
        "This is a bug in Fumehood. Set FUMEHOOD_TRACEBACK=1 and report what it prints.",
    )
