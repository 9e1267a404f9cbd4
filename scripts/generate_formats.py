"""Writes what follows from observer/events.py and observer/receipt/model.py.

Usage: python3 scripts/generate_formats.py [--check]

That is the readers' table of each event's fields, the two JSON Schemas and the API's classes for a receipt.
With --check it writes nothing, and fails if a file is out of date.
"""

import importlib
import inspect
import json
import re
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

ROOT = Path(__file__).resolve().parent.parent
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
EXACT_VALUES = "Bytes that are not UTF-8 appear as U+FFFD, with the exact value beside in FIELD_base64."
TABLE_START = '''\
"""The fields of each kind of line, as validation.py checks them.

Written by scripts/generate_formats.py from observer/events.py. Do not edit it.
"""

from types import EllipsisType as Absent
from types import NoneType

# Each field has a name, its types, and what it must hold: text that matches a pattern, items of some types,
# or objects of a shape.
Shape = tuple[tuple[str, tuple[type, ...], "str | set[type] | Shape | None"], ...]
'''


def from_checkout(name):
    """Whatever is installed may be older."""
    sys.modules.setdefault("fumehood", ModuleType("fumehood")).__path__ = [str(ROOT)]
    return importlib.import_module(f"fumehood.{name}")


def fields_of(definition):
    """Each field's name and type, and whether it is required."""
    for name, hint in get_type_hints(definition, include_extras=True).items():
        is_required = name in definition.__required_keys__
        yield name, hint if is_required else get_args(hint)[0], is_required


def choices_of(hint):
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def kind_of(event):
    return get_args(event.__annotations__["kind"])[0]


class Table:
    """The source of observer/log/shapes.py."""

    def __init__(self):
        self.parts = {}

    def shape(self, definition, indent=""):
        rows = []
        for name, hint, is_required in fields_of(definition):
            if name == "kind" or hint is object:
                continue
            checks = [self.check(choice) for choice in choices_of(hint)]
            types = [each for each, _ in checks] + ["Absent"] * (not is_required)
            (content,) = [each for _, each in checks if each] or [None]
            rows.append(
                f'{indent}    ("{name}", ({", ".join(types)}{"," * (len(types) == 1)}), {content}),\n'
            )
        return f"(\n{''.join(rows)}{indent})"

    def check(self, hint):
        """The name of the Python type, and the source of what it must hold."""
        origin, arguments = get_origin(hint), get_args(hint)
        if is_typeddict(hint):
            name = re.sub("(?=[A-Z])", "_", hint.__name__).upper()
            self.parts[name] = self.shape(hint)
            return "dict", name
        if hint in JSON_TYPES:
            return hint.__name__, None
        if origin is Annotated:
            return "str", f'r"{arguments[1]}"'
        if origin is list and is_typeddict(arguments[0]):
            return "list", self.check(arguments[0])[1]
        if origin in (list, dict) and arguments[-1] in JSON_TYPES:
            return origin.__name__, f"{{{arguments[-1].__name__}}}"
        if origin is Mapping and arguments[1] is object:
            return "dict", None
        raise TypeError(f"validation.py cannot check a field of the type {hint}")

    def source(self, events):
        header = self.shape(events.Header)
        lines = (*get_args(events.Event), events.Seal)
        shapes = "".join(f'    "{kind_of(each)}": {self.shape(each, "    ")},\n' for each in lines)
        file_kinds = ", ".join(f'"{kind_of(each)}"' for each in get_args(events.FileEvent))
        parts = "".join(f"{name}: Shape = {shape}\n" for name, shape in self.parts.items())
        return (
            f"{TABLE_START}\nFILE_KINDS = ({file_kinds})\n\n{parts}\nHEADER: Shape = {header}\n\n"
            f"SHAPES: dict[str, Shape] = {{\n{shapes}}}\n"
        )


@cache
def comments_in(module):
    """By class: its bases, and the comment beside each of its own fields."""
    classes = re.findall(r"^class (\w+)\((.*)\):\n((?:(?:    .*)?\n)+)", inspect.getsource(module), re.M)
    return {
        name: (bases.split(", "), dict(re.findall(r"^    (\w+): .*?  # (.*)", body, re.M)))
        for name, bases, body in classes
    }


class Schema:
    def __init__(self, *modules):
        self.comments = {name: each for module in modules for name, each in comments_in(module).items()}
        self.definitions = {}

    def comment(self, class_name, field):
        bases, own = self.comments.get(class_name, ((), {}))
        return own.get(field) or next(filter(None, (self.comment(base, field) for base in bases)), None)

    def of_object(self, definition):
        properties, required = {}, []
        for name, hint, is_required in fields_of(definition):
            comment = self.comment(definition.__name__, name)
            properties[name] = self.of(hint) | ({"description": comment} if comment else {})
            required += [name] * is_required
        description = {"description": definition.__doc__} if definition.__doc__ else {}
        return {**description, "type": "object", "properties": properties, "required": required}

    def of(self, hint):
        origin, arguments = get_origin(hint), get_args(hint)
        if is_typeddict(hint):
            self.definitions[hint.__name__] = self.of_object(hint)
            return {"$ref": f"#/$defs/{hint.__name__}"}
        if hint is object:
            return {}
        if hint in JSON_TYPES:
            return {"type": JSON_TYPES[hint]}
        if origin in (Union, UnionType):
            if all(each in JSON_TYPES for each in arguments):
                return {"type": [JSON_TYPES[each] for each in arguments]}
            return {"anyOf": [*map(self.of, arguments)]}
        if origin is Annotated:
            return {"type": "string", "pattern": f"^(?:{arguments[1]})$"}
        if origin is Literal:
            return {"enum": [*arguments]} if arguments[1:] else {"const": arguments[0]}
        if origin is list:
            return {"type": "array", "items": self.of(arguments[0])}
        if origin in (dict, Mapping):
            values = {} if arguments[1] is object else {"additionalProperties": self.of(arguments[1])}
            return {"type": "object", **values}
        raise TypeError(f"no schema is known for the type {hint}")

    def of_lines(self, lines):
        cases = [
            {"if": {"properties": {"kind": {"const": kind_of(each)}}}, "then": self.of(each)}
            for each in lines
        ]
        number = {"type": "integer", "description": "counted from 0; a seal has none"}
        properties = {"kind": {"type": "string"}, "seq": number}
        return {"type": "object", "properties": properties, "required": ["kind"], "allOf": cases}

    def text(self, title, later, body):
        document = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **body}
        document["description"] = f"A later version may add {later}. {EXACT_VALUES}"
        return json.dumps({**document, "$defs": self.definitions}, indent=2) + "\n"


class Classes:
    START = (
        '"""A receipt as objects. docs/reference/receipt.md explains the fields.\n\n'
        'Written by scripts/generate_formats.py from observer/receipt/model.py. Do not edit it.\n"""\n\n'
        "from dataclasses import dataclass\nfrom typing import Any\n"
    )

    def __init__(self):
        self.classes = {}

    def name_of(self, hint):
        origin, arguments = get_origin(hint), get_args(hint)
        if is_typeddict(hint):
            name = hint.__name__.removesuffix("Entry")
            fields = "".join(
                f"    {field}: {self.name_of(each if is_required else each | None)}\n"
                for field, each, is_required in fields_of(hint)
            )
            self.classes[name] = f"\n\n@dataclass(frozen=True)\nclass {name}:\n{fields}"
            return name
        if origin in (Union, UnionType):
            return " | ".join(map(self.name_of, arguments))
        if origin in (list, dict, Mapping):
            return f"{'list' if origin is list else 'dict'}[{', '.join(map(self.name_of, arguments))}]"
        names = {object: "Any", NoneType: "None"}
        return "str" if origin in (Literal, Annotated) else names.get(hint) or hint.__name__

    def source(self, receipt):
        self.name_of(receipt)
        return self.START + "".join(self.classes.values())


def generated_files():
    events, receipt = from_checkout("observer.events"), from_checkout("observer.receipt.model")
    of_log, of_receipt = Schema(events), Schema(events, receipt)
    lines = of_log.of_lines((events.Header, *get_args(events.Event), events.Seal))
    return {
        "observer/log/shapes.py": Table().source(events),
        "api/receipt.py": Classes().source(receipt.Receipt),
        "docs/events.schema.json": of_log.text("A line of a Fumehood effect log", "kinds and fields", lines),
        "docs/receipt.schema.json": of_receipt.text(
            "A Fumehood receipt", "fields", of_receipt.of_object(receipt.Receipt)
        ),
    }


def main(arguments):
    if arguments not in ([], ["--check"]):
        return __doc__
    for name, text in generated_files().items():
        path = ROOT / name
        if not arguments:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            return f"{name} is out of date. Run: python3 scripts/generate_formats.py"
    return 0


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.exit(main(sys.argv[1:]))
