"""Erases a secret from this process's memory, which as a fork is a copy of its parent's."""

import ctypes

from fumehood.base.files import read_text


def overwrite(secret: bytes) -> None:
    """In every writable mapping, `secret` itself included. What held it is left with stars."""
    find = ctypes.CDLL(None).memmem
    find.restype, find.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_size_t] * 2
    size = len(secret)
    needle = ctypes.create_string_buffer(secret, size)
    own = ctypes.addressof(needle)
    found = []
    # Nothing is changed before all is searched, since the needle is among what is found.
    for fields in map(str.split, read_text("/proc/self/maps").splitlines()):
        start, end = (int(each, 16) for each in fields[0].split("-"))
        while fields[1] == "rw-p" and (place := find(start, end - start, own, size)):
            found.append(place)
            start = place + size
    for place in found:
        ctypes.memset(place, ord("*"), size)
