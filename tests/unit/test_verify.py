"""`verify` of logs. No session runs."""

import gzip
import io
import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.observer.log.chain import Chain
from fumehood.observer.log.reader import LogLines
from tests.unit.records import EVENTS, LOG, SEAL, call_on, show, verify, written

pytestmark = pytest.mark.native

# Seals stand on lines 2, 6, 8, 29 and 36.
BATCHES = [EVENTS[:1], EVENTS[1:4], EVENTS[4:5], EVENTS[5:25], EVENTS[25:]]
LINES = written(*BATCHES).splitlines(keepends=True)
SEALS = [number for number, line in enumerate(LINES, 1) if line.startswith(b'{"kind":"seal"')]
FOREIGN = b'{"kind":"exit","id":1,"exit_code":0}\n'


def seal_on(number):
    return json.loads(LINES[number - 1])["hash"]


def fault(lines, *flags):
    found = verify(b"".join(lines), *flags)["fault"]
    return found and (found["code"], found["first_line"], found["last_line"])


def replaced(number, *lines):
    return [*LINES[: number - 1], *lines, *LINES[number:]]


@pytest.mark.parametrize(
    "data",
    [
        LOG,
        gzip.compress(LOG),
        gzip.compress(LOG[:3000]) + gzip.compress(LOG[3000:]),
        LOG.replace(b"\n", b"\r\n"),
        LOG.replace(b"\n", b"\r\r\n"),
        LOG.rstrip(),
        LOG.decode().encode("utf-8-sig"),
        b"\xfe\xff" + LOG.decode().encode("utf-16-be"),
        gzip.compress(LOG.decode().replace("\n", "\r\n").encode("utf-16")),
    ],
    ids=["plain", "gzip", "two-gzips", "crlf", "crcrlf", "no-last-newline", "bom", "utf-16", "gzip-utf-16"],
)
def test_a_log_as_people_pass_it_on_verifies_whole(data):
    report = verify(data, "--seal", SEAL.upper())
    assert (report["intact"], report["ended"], report["seal"]) == (True, True, SEAL)
    assert report["events"] == report["vouched"]["events"] == len(EVENTS)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (LINES, None),
        (replaced(4, LINES[3].replace(b"sed", b"cat")), ("edited", 3, 6)),
        (replaced(4, LINES[3].replace(b'"id":', b'"id"')), ("edited", 4, 4)),
        (replaced(4, LINES[3].replace(b'"seq":2', b'"seq":9')), ("edited", 4, 4)),
        (replaced(4, LINES[3][:40] + b"\n"), ("edited", 4, 4)),
        (replaced(6, LINES[5].replace(seal_on(6).encode(), b"0" * 64)), ("edited", 6, 6)),
        (replaced(6, LINES[5].replace(b'"through":3', b'"through":7')), ("edited", 6, 6)),
        (replaced(1), ("dropped", 1, 1)),
        (replaced(4), ("dropped", 4, 4)),
        (replaced(5), ("dropped", 5, 5)),
        (replaced(6), ("dropped", 6, 6)),
        (LINES[:2] + LINES[6:], ("dropped", 3, 3)),
        ([*LINES[:9], LINES[10], LINES[9], *LINES[11:]], ("reordered", 10, 10)),
        (replaced(4, FOREIGN, LINES[3]), ("inserted", 4, 4)),
        (replaced(4, LINES[3], LINES[3]), ("inserted", 4, 5)),
        (replaced(6, LINES[5], LINES[5]), ("inserted", 7, 7)),
        ([*LINES[:11], LINES[11][:30]], ("cut", 12, 12)),
        (LINES[:12], ("cut", 12, 12)),
        (LINES[:8], ("cut", 8, 8)),
        (LINES[:-1], ("cut", 35, 35)),
        ([LINES[0][:50]], ("cut", 1, 1)),
        ([*LINES, FOREIGN], ("added", 37, 37)),
        ([written(*BATCHES, EVENTS[1:2])], ("added", 37, 37)),
        ([written(EVENTS + EVENTS[1:2])], ("added", 32, 32)),
    ],
)
def test_each_fault_is_named_and_placed(lines, expected):
    assert fault(lines) == expected


@given(st.data())
def test_any_tampering_is_found_where_it_begins(data):
    lines, places = list(LINES), st.integers(0, len(LINES) - 1)
    here, there = data.draw(places), data.draw(places)
    how = data.draw(st.sampled_from(["edit", "shorten", "drop", "swap", "move", "copy", "cut"]))
    column = data.draw(st.integers(1, len(lines[here]) - 2))
    if how == "edit":
        byte = data.draw(st.binary(min_size=1, max_size=1))
        lines[here] = lines[here][:column] + byte + lines[here][column + 1 :]
    elif how == "shorten":
        lines[here] = lines[here][:column] + b"\n"
    elif how == "drop":
        del lines[here : here + 1 + there % 9]
    elif how == "swap":
        lines[here], lines[there] = lines[there], lines[here]
    elif how == "move":
        lines.insert(there, lines.pop(here))
    elif how == "copy":
        lines.insert(there, lines[here])
    else:
        lines[here:] = [lines[here][:column]]
    assume(lines != LINES and (here or how not in ("edit", "cut")))
    first = next(
        n for n, pair in enumerate(zip([*lines, b""], [*LINES, b""], strict=False), 1) if len({*pair}) > 1
    )
    _, start, stop = fault(lines)
    # Where the tail is gone, the last line that is left stands for it.
    assert start <= min(first, len(lines)) <= stop or (start == stop == first - 1 and how == "copy")
    assert stop - start <= (21 if how == "edit" else 1)


def test_a_rechained_log_fails_only_against_the_kept_seal():
    forged = written(*[[event for event in batch if event["kind"] != "deny"] for batch in BATCHES])
    assert fault([forged]) is None
    assert fault([forged], "--seal", seal_on(36)) == ("seal", None, None)
    assert fault(LINES, "--seal", seal_on(36)) is None


def test_an_earlier_seal_vouches_for_a_prefix_and_says_so():
    assert verify(b"".join(LINES), "--seal", seal_on(8))["vouched"] == {"events": 5, "lines": 8}
    status, text = call_on(b"".join(LINES), "verify", "--seal", seal_on(8))
    assert status == 0 and "only through line 8 (5 events), not for the 26 after" in text
    assert fault(LINES[:8], "--seal", seal_on(8)) is None
    assert fault(LINES[:8], "--seal", seal_on(6)) == fault(LINES[:8], "--seal", seal_on(29)) == ("cut", 8, 8)


def test_a_live_log_may_stop_anywhere():
    data = b"".join(LINES)
    for size in range(len(b"".join(LINES[:2])), len(data), 7):
        assert Chain(LogLines(io.BytesIO(data[:size]), "log"), is_live=True).fault is None
    assert Chain(LogLines(io.BytesIO(b"".join(replaced(4)[:12])), "log"), is_live=True).fault


def test_full_blocks_verify_and_a_log_without_seals_does_not():
    lines = written(EVENTS[:1], EVENTS[1:2] * 700, EVENTS[-1:]).splitlines(keepends=True)
    assert fault(lines) is None
    assert fault(lines[:258] + lines[259:]) == ("dropped", 259, 259)
    assert fault([line for line in lines if b'"kind":"seal"' not in line])[:2] == ("dropped", 1)


def test_a_cut_gzip_opens_up_to_the_cut():
    data = gzip.compress(LOG)[:-200]
    assert fault([data])[0] == "cut"
    assert show(data)["ran"] and "cut" in {gap["code"] for gap in show(data)["gaps"]}


@pytest.mark.parametrize(
    ("data", "flags", "complaint"),
    [
        (b"", (), "not an effect log"),
        (b"prose\n" * 1000, (), "not an effect log"),
        (LOG.replace(b'"format":1', b'"format":3'), (), "format 3"),
        (LOG, ("--seal", SEAL[:12]), "64 hex digits"),
        (LOG, ("--seal", ""), "64 hex digits"),
    ],
    ids=["empty", "prose", "newer", "short-seal", "empty-seal"],
)
def test_what_cannot_be_judged_is_explained(data, flags, complaint):
    with pytest.raises(FumehoodError, match=complaint):
        verify(data, *flags)


@pytest.mark.parametrize("command", ["verify", "show", "replay"])
def test_a_gzip_bomb_is_refused(command):
    bomb = gzip.compress(b"".join(LINES[:2]) + (b" " * 9999 + b"\n") * 2000)
    with pytest.raises(FumehoodError, match="300 times its size"):
        call_on(bomb, command)
