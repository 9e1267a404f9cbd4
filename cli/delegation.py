"""A member's `run` has the service's planner start its session, and imports what it needs meanwhile.

Each import here would delay every start, so the first two messages are spelt by hand. planner.py reads them.
"""

import _socket
import os
import sys

from fumehood.linux.descriptors import inherited_descriptors
from fumehood.protocol.address import DEFAULT_SOCKET

_DELEGATE = b'["delegate", {}]'
_READY, _DECLINED = b'["planner",', b'["plan-yourself",'
_MOST_DESCRIPTORS = 64
_UID = slice(4, 8)  # in struct ucred


def installation() -> str:
    """A plan guards the installation that made it, so the planner must be of the caller's."""
    return repr((__file__, sys.executable, sys.path, sys.getfilesystemencoding(), sys.stderr.encoding))


def _framed(body: bytes) -> bytes:
    return len(body).to_bytes(4, "little") + body


def _send_request(service: _socket.socket, ticket: bytes, arguments: list[str], numbers: list[int]) -> None:
    os.umask(mask := os.umask(0))
    words = [
        installation(),
        str(mask),
        " ".join(map(str, numbers)),
        str(len(arguments)),
        sys.argv[0],
        *arguments,
    ]
    with open("/proc/self/environ", "rb", buffering=0) as environment:
        data = _framed(b"\0".join((ticket, *map(os.fsencode, words), environment.read())))
    folder = os.open(".", os.O_PATH)
    rights = b"".join(each.to_bytes(4, sys.byteorder) for each in (folder, *numbers))
    sent = service.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
    os.close(folder)
    if sent < len(data):
        service.sendall(data[sent:])


def delegate(arguments: list[str]) -> tuple[int | None, bool]:
    """A connection to the service, and whether a planner has the request. If anything fails, there is none:
    the ordinary way then meets the same obstacle, and explains it."""
    service = _socket.socket(_socket.AF_UNIX)
    try:
        if len(numbers := inherited_descriptors()) <= _MOST_DESCRIPTORS and os.access(".", os.X_OK):
            service.connect(os.environ.get("FUMEHOOD_SOCKET") or DEFAULT_SOCKET)
            # It is about to be given the caller's environment.
            if service.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)[_UID] == bytes(4):
                service.sendall(_framed(_DELEGATE))
                length = int.from_bytes(service.recv(4, _socket.MSG_WAITALL), "little")
                answer = service.recv(length, _socket.MSG_WAITALL)
                if answer.startswith(_READY):
                    _send_request(service, answer, arguments, numbers)
                if answer.startswith((_READY, _DECLINED)):
                    return service.detach(), answer.startswith(_READY)
    except OSError:
        pass
    service.close()
    return None, False
