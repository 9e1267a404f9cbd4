"""The entry point. It imports only what the command needs, and nothing before `run` calls the service."""

import gc
import os
import sys

COMMANDS = {
    "run": "run a command in a new session, then print its receipt",
    "attach": "as root: make a session of a container or a cgroup that runs already",
    "show": "print the receipt of a session, an effect log or a bundle",
    "replay": "print a record's timeline, or what a policy would have refused",
    "verify": "check a record's hash chain, and say where it breaks",
    "export": "write a session's record as one portable bundle, or send it as a trace",
    "events": "print or send all sessions' events as one stream",
    "archive": "copy ended sessions to a folder or to S3, as bundles and Parquet",
    "query": "ask in SQL about many sessions",
    "blame": "say which sessions and programs changed a file",
    "exposure": "say where a program ran, and what it read, reached and planted",
    "diff": "print a session's changes as a patch",
    "undo": "take a session's changes back",
    "redo": "take an undo back",
    "policy": "show or check the rules, or write a first policy",
    "context": "print a session's rules as a block for a prompt",
    "ls": "list the sessions",
    "watch": "watch all live sessions, and decide their asks",
    "inspect": "show one session's rules, processes and ports",
    "asks": "list and decide what waits for a person",
    "grant": "widen the rules of a live session",
    "setup": "put the hook and the MCP server into an agent's settings",
    "hook": "in a session: handle an agent's hook",
    "mcp": "in a session: serve its policy and record to the agent",
    "exec": "run a command in a live session",
    "stop": "end the processes of one session or of several, or detach",
    "rm": "delete a session's record",
    "reap": "clear up after supervisors that died",
    "prune": "delete the oldest ended records",
    "metrics": "print the Prometheus exposition, or serve it",
    "canary": "try the canary in a short session, and update the metrics",
    "serve": "as root: run sessions for the members of a group, who then need no sudo",
    "doctor": "show, by trial, what this host can enforce",
    "completion": "print the script that completes these commands in a shell",
}
_INTERRUPTED, _BROKEN_PIPE = 130, 141


def _command_first(arguments: list[str]) -> list[str]:
    """--state-dir may also stand before the command."""
    first = arguments[0] if arguments else ""
    taken = 2 if first == "--state-dir" else first.startswith("--state-dir=")
    return [*arguments[taken : taken + 1], *arguments[:taken], *arguments[taken + 1 :]]


def _delegated(arguments: list[str]) -> tuple[int | None, bool]:
    if arguments[:1] != ["run"] or sys.platform != "linux" or os.geteuid() == 0:
        return None, False
    from fumehood.cli.delegation import delegate

    return delegate(arguments)


def _dispatch(arguments: list[str]) -> int:
    descriptor, has_planner = _delegated(arguments)
    from fumehood.base.errors import FumehoodError
    from fumehood.base.status import COULD_NOT_TELL
    from fumehood.base.version import VERSION

    name, service = arguments[0] if arguments else "", None
    if descriptor is not None:
        import socket

        service = socket.socket(fileno=descriptor)
    if service and has_planner:
        from fumehood.cli.foreground import run_as_planned

        if (planned := run_as_planned(service, arguments)) is not None:
            return planned
    if name in ("--version", "-V"):
        print(f"fumehood {VERSION}")
        return 0
    if name in ("", "--help", "-h", "help"):
        from fumehood.cli.help import overview

        print(overview("", COMMANDS), end="", file=sys.stdout if name else sys.stderr)
        return 0 if name else COULD_NOT_TELL
    if name not in COMMANDS:
        raise FumehoodError(f"there is no command '{name}'", f"Use one of: {', '.join(COMMANDS)}.")
    import argparse
    import importlib

    from fumehood.cli.invocation import HANDOFF_FLAG, Invocation, Parser

    # Python ships no translations of argparse, and the search for them costs each start 2 ms.
    argparse._ = str  # type: ignore[attr-defined]
    is_handed_off = len(arguments) == 3 and arguments[1] == HANDOFF_FLAG
    invocation = Invocation.taken_over(arguments[2]) if is_handed_off else Invocation(arguments, service)
    parser = Parser(name, COMMANDS[name])
    status: int = importlib.import_module(f"fumehood.cli.commands.{name}").main(parser, invocation)
    sys.stdout.flush()
    return status


def _fill_closed_streams() -> None:
    """Else the next file to be opened would take a closed stream's number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        name = ("stdin", "stdout", "stderr")[descriptor]
        setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))
    os.close(descriptor)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def main() -> int:
    # Modules, receipts and the model of touched files live long, so frequent collections find nothing.
    gc.set_threshold(200_000)
    _fill_closed_streams()
    # Root must leave no files in an installation that the caller owns.
    sys.dont_write_bytecode |= "SUDO_UID" in os.environ
    arguments = _command_first(sys.argv[1:])
    # In a session, that would be tampering.
    sys.dont_write_bytecode |= arguments[:1] in (["context"], ["policy"], ["hook"], ["mcp"], ["completion"])
    try:
        status = _dispatch(arguments)
        if arguments[:1] == ["run"]:
            # An orderly end of Python would add a tenth to a short run, and nothing is left in a buffer.
            os._exit(status)
        return status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return _BROKEN_PIPE
    except Exception as error:
        from contextlib import suppress

        from fumehood.base.errors import explain
        from fumehood.base.status import COULD_NOT_TELL, EXIT_FAILED

        if os.environ.get("FUMEHOOD_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        with suppress(OSError):
            os.write(2, explain(error).lines().encode(sys.stderr.encoding, "backslashreplace"))
        return EXIT_FAILED if arguments[0] in ("run", "exec") else COULD_NOT_TELL
