"""An ioctl that only asks is no write, though its direction says that it carries something in."""

import json

import pytest

from tests.lab import PYTHON

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
PROGRAM = """
import errno, fcntl, json, struct, sys
def attempt(path, command, data=bytes(1024)):
    with open(path, "rb") as file:
        try:
            fcntl.ioctl(file, command, data)
        except OSError as error:
            return errno.errorcode[error.errno]
    return "ok"
# FIEMAP, GET_ENCRYPTION_POLICY and its _EX, MEASURE_VERITY, GETFSMAP, and btrfs's INO_LOOKUP and SPACE_INFO.
queries = (0xC020660B, 0x400C6615, 0xC0096616, 0xC0046686, 0xC0C0583B, 0xD0009412, 0xC0109414)
answers = [attempt(sys.argv[1], each, bytearray(4096)) for each in queries]
# PROCMAP_QUERY, for the first mapping.
answers.append(attempt("/proc/self/maps", 0xC0686611, struct.pack("QQ", 104, 0x10) + bytes(88)))
print(json.dumps([answers, attempt(sys.argv[2], 0x40086602, struct.pack("l", 0x40))]))  # SETFLAGS: no dump
"""


def test_a_query_is_answered_as_outside_and_a_change_is_refused(lab):
    asked, changed, twin = (lab.file(name) for name in ("app-old/asked", "app-old/changed", "app-old/twin"))
    answers, change = json.loads(lab.call(*PYTHON, "-c", PROGRAM, asked, twin, **lab.as_user()).stdout)
    run = lab.python(PROGRAM, asked, changed)
    assert json.loads(run.stdout)[0] == answers and run.denials == {("write", str(changed))}
    flags = [lab.call("lsattr", each).stdout.split()[0] for each in (changed, twin)]
    assert change == "ok" and ["d" in each for each in flags] == [False, True]
