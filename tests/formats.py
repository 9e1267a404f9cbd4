"""The published JSON Schemas, as a user's validator reads them."""

import json
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

CHECKOUT = Path(__file__).resolve().parent.parent


def _closed(schema):
    if isinstance(schema, list):
        return [*map(_closed, schema)]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _closed(value) for key, value in schema.items()}
    if "required" in schema and "allOf" not in schema:
        schema |= {"patternProperties": {"^seq$|_base64$": {}}, "additionalProperties": False}
    return schema


@cache
def schema(name, *, closed=False):
    """A closed one also refuses the fields that it does not name, so it shows what the definitions lack."""
    published = json.loads((CHECKOUT / "docs" / f"{name}.schema.json").read_text())
    return Draft202012Validator(_closed(published) if closed else published)


def assert_fits(events, receipt=None):
    known = {case["if"]["properties"]["kind"]["const"] for case in schema("events").schema["allOf"]}
    for event in events:
        assert event["kind"] in known
        schema("events", closed=True).validate(event)
    if receipt:
        schema("receipt", closed=True).validate(receipt)


def assert_kept(then, now, place="$"):
    """A later version may add fields, and nothing else."""
    assert type(now) is type(then), f"{place} was {then!r}, and is {now!r}"
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), f"{place} has lost {then.keys() - now.keys()}"
        for key, value in then.items():
            assert_kept(value, now[key], f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), f"{place} was {then!r}, and is {now!r}"
        for number, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{place}[{number}]")
    else:
        assert now == then, f"{place} was {then!r}, and is {now!r}"
