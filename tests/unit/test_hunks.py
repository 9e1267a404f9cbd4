"""Hunks, against a plain reading of what they mean."""

import io
import random

from hypothesis import given
from hypothesis import strategies as st

from fumehood.snapshot.hunks import hunks

texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"c\r\n", b"d", b"\r"]), max_size=40).map(b"".join)


def check(old, new):
    source, result, position = io.BytesIO(old).readlines(), [], 0
    for old_start, old_count, new_start, new_count, lines in hunks(old, new):
        start = old_start - bool(old_count)
        result += source[position:start]
        assert len(result) == new_start - bool(new_count)
        assert [line[1:] for line in lines if line[:1] != b"+"] == source[start : start + old_count]
        result += (added := [line[1:] for line in lines if line[:1] != b"-"])
        assert len(added) == new_count
        position = start + old_count
    assert b"".join(result + source[position:]) == new


@given(texts, texts)
def test_the_hunks_turn_one_text_into_the_other(old, new):
    check(old, new)


def test_so_they_do_for_long_texts_with_moved_and_repeated_lines():
    for rng in map(random.Random, range(5)):
        old = [b"%d\n" % rng.randrange(4_000) for _ in range(5_000)]
        new = old[:]
        for _ in range(30):
            to, origin = rng.randrange(5_000), rng.randrange(5_000)
            new[to : to + rng.randrange(50)] = old[origin : origin + rng.randrange(50)]
        check(b"".join(old), b"".join(new))


def test_two_edits_far_apart_are_two_small_hunks():
    middle = b"".join(b"%d\n\n" % number for number in range(15_000))
    assert [len(hunk.lines) for hunk in hunks(b"a\n%bb\n" % middle, b"c\n%bd\n" % middle)] == [5, 5]
