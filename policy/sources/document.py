"""The keys of a policy file, and the rules that a valid one comes to."""

from collections.abc import Mapping

from fumehood.base.text import Json
from fumehood.base.units import parse_duration
from fumehood.policy.model import KEYS, Credential, RuleSource

FILE_KEYS = {
    **KEYS,
    "files": {**KEYS["files"], "deny_write_existing": "deny_write_existing"},
    "network": {**KEYS["network"], "also_hosts": "also_hosts"},
}


def to_rule_source(document: Json, origin: RuleSource) -> RuleSource:
    """`origin` says where the document came from."""
    fields = {"presets": document.get("presets", ())}
    for section, keys in FILE_KEYS.items():
        fields |= {keys[key]: value for key, value in document.get(section, {}).items()}
    for name, value in fields.items():
        if name == "credentials":
            fields[name] = tuple(map(to_credential, value))
        elif isinstance(RuleSource._field_defaults[name], tuple):
            fields[name] = (value,) if isinstance(value, str) else tuple(value)
        elif name in ("timeout", "ask_timeout"):
            fields[name] = parse_duration(value) if isinstance(value, str) else float(value)
    return origin._replace(**fields)


def to_credential(table: Json) -> Credential:
    """Headers other than Authorization take the bare key, unless the table gives a prefix."""
    is_bare = table.get("header", "authorization").lower() != "authorization"
    return Credential(**{"prefix": "", **table} if is_bare else table)


def count_rules(document: Json) -> int:
    """Of a document that may not be valid."""
    sections = [value for value in document.values() if isinstance(value, Mapping)]
    values = [*document.values(), *(value for section in sections for value in section.values())]
    tables = [value for section in sections for value in section.values() if isinstance(value, Mapping)]
    return sum(len(value) for value in values if isinstance(value, list)) + sum(map(len, tables))
