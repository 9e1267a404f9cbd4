"""Edits of JSON with comments change one value, and no other byte."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.cli.agent.setup import json_text

_TEXTS = st.sampled_from(["a", "b", "http://x/*y*/", '",}', "\\", "é\n"])
_VALUES = st.recursive(
    st.none() | st.integers(0, 9) | _TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXTS, inner, max_size=3),
    max_leaves=6,
)
_GAPS = st.sampled_from(["", "", " ", "\n  ", ' // a "note", }\n', "/* ] // */"])


def spelt(value, draw):
    """With any spacing, comments and trailing commas."""
    if not isinstance(value, dict | list):
        return json.dumps(value)
    is_object = isinstance(value, dict)
    pairs = value.items() if is_object else enumerate(value)
    entries = [
        draw(_GAPS)
        + (f"{json.dumps(key)}{draw(_GAPS)}:" if is_object else "")
        + spelt(each, draw)
        + draw(_GAPS)
        for key, each in pairs
    ]
    inside = ",".join(entries) + ("," if entries and draw(st.booleans()) else "") + draw(_GAPS)
    return f"{{{inside}}}" if is_object else f"[{inside}]"


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(tree=st.dictionaries(_TEXTS, _VALUES, max_size=3), value=_VALUES, data=st.data())
def test_an_edit_does_to_the_text_what_it_does_to_the_data_and_keeps_each_comment(tree, value, data):
    text, path, inner = spelt(tree, data.draw), [], tree
    assert json_text.parse(text) == tree
    while True:
        keys = list(inner) if isinstance(inner, dict) else list(range(len(inner)))
        path.append(
            key := data.draw(st.sampled_from([*keys, "new" if isinstance(inner, dict) else len(inner)]))
        )
        if key not in keys or not isinstance(inner[key], dict | list):
            break
        inner = inner[key]
    changed = json_text.put(text, path, value)
    if isinstance(inner, list):
        inner[key : key + 1] = [value]
    else:
        inner[key] = value
    assert json_text.parse(changed) == tree
    del inner[key]
    assert json_text.parse(emptied := json_text.delete(changed, path)) == tree
    # One inside an entry goes with it, which is why `setup` then refuses.
    assert key in keys or json_text.comments(emptied) == json_text.comments(text)


@pytest.mark.parametrize(
    "text",
    ["{}", '{"a":1}', '{ "a": 1 }', '{\n\t"a": 1\n}\n', '{\n  "a": 1, // why\n}', '{\n  "a": 1 // why\n}'],
)
def test_what_was_added_goes_without_a_trace(text):
    assert json_text.delete(json_text.put(text, ["new"], {"b": [1]}), ["new"]) == text
