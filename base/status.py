"""Exit statuses."""

import os

# Of `run` and `exec`, which otherwise give the command's own.
EXIT_FAIL_ON = 123
EXIT_TIMEOUT = 124
EXIT_FAILED = 125
EXIT_CANNOT_RUN = 126
EXIT_NOT_FOUND = 127

# Of the other commands.
YES, NO, COULD_NOT_TELL = 0, 1, 2


def exit_code(wait_status: int) -> int:
    """As a shell reports it."""
    return 128 + os.WTERMSIG(wait_status) if os.WIFSIGNALED(wait_status) else os.WEXITSTATUS(wait_status)
