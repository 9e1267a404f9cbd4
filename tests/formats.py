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
