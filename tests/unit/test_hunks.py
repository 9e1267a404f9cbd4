"""Hunks, against a plain reading of what they mean."""

import io

from hypothesis import given
from hypothesis import strategies as st

from fumehood.observer.snapshot.hunks import hunks

texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"c\r\n", b"d", b"\r"]), max_size=40).map(b"".join)


@given(texts, texts)
def test_the_hunks_turn_one_text_into_the_other(old, new):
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
