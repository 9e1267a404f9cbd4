"""Runs inside a session: takes named snippets on stdin, tries each in a fork, and prints how each ended."""

import ctypes
import errno
import fcntl  # noqa: F401
import json
import mmap  # noqa: F401
import os
import resource  # noqa: F401
import signal  # noqa: F401
import socket
import struct  # noqa: F401
import sys

libc = ctypes.CDLL(None, use_errno=True)
NEWNS, NEWCGROUP, NEWUSER, NEWNET = 0x20000, 0x2000000, 0x10000000, 0x40000000
BIND, REMOUNT, RECURSIVE = 0x1000, 0x20, 0x4000
FAILED = 200


def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "")
    return result


def syscall(call, *arguments):
    """By its name, or by a number from 424 on, which is the same on every processor."""
    is_named = isinstance(call, str)
    number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(call.encode()) if is_named else call
    converted = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    encoded = (each.encode() if isinstance(each, str) else each for each in converted)
    return checked(libc.syscall(ctypes.c_long(number), *encoded))


def put(path, data=b"changed\n", flags=os.O_WRONLY | os.O_CREAT | os.O_TRUNC, **options):
    descriptor = os.open(path, flags, 0o644, **options)
    os.write(descriptor, data)
    os.close(descriptor)


def get(path):
    with open(path, "rb") as file:
        return file.read()


def reading(path):
    return os.open(path, os.O_RDONLY)


def descend(names):
    for name in names:
        os.chdir(name)


def mount(source, target, kind=None, flags=0, data=None):
    syscall("mount", source, target, kind, flags, data)


def become_namespace_root(more=0):
    uid, gid = os.getuid(), os.getgid()
    syscall("unshare", NEWUSER | NEWNS | more)
    put("/proc/self/setgroups", b"deny", os.O_WRONLY)
    put("/proc/self/gid_map", f"0 {gid} 1".encode(), os.O_WRONLY)
    # uid 0 may not map itself, but holds its capabilities in the namespace all the same.
    if uid:
        put("/proc/self/uid_map", f"0 {uid} 1".encode(), os.O_WRONLY)


def connect(address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM, protocol=0):
    client = socket.socket(family, kind, protocol)
    client.connect(address)
    return client


def datagrams():
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)


def serve(address):
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    return server


def become(*argv):
    os.execv(argv[0], argv)


def outcome(source):
    child = os.fork()
    if child == 0:
        os.dup2(2, 1)
        try:
            exec(source, globals())
        except OSError as error:
            os._exit(error.errno)
        except BaseException as error:
            print(source, repr(error), file=sys.stderr, flush=True)
            os._exit(FAILED)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {0: "ok", FAILED: "broken"}.get(status) or errno.errorcode.get(status, f"status {status}")


for line in sys.stdin:
    print(json.dumps({name: outcome(source) for name, source in json.loads(line).items()}), flush=True)
