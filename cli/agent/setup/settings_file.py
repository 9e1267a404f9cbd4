"""An agent's settings in JSON, TOML or YAML. Each edit is read back, and must have changed nothing else."""

import copy
import io
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

from fumehood.base.errors import FumehoodError
from fumehood.cli.agent.setup import json_text
from fumehood.cli.agent.setup.user_file import UserFile

Path = Sequence[str | int]
_GONE = object()


def _apply(tree: Any, path: Path, value: object) -> None:
    for key in path[:-1]:
        tree = tree[key]
    if value is _GONE:
        del tree[path[-1]]
    elif isinstance(tree, list) and path[-1] == len(tree):
        tree.append(value)
    else:
        tree[path[-1]] = value


class _HashComments:
    def comments(self, text: str) -> list[str]:
        """With whatever else looks like one."""
        return re.findall(r"(?m)(?:^|\s)(#.*\S)", text)


class _Json:
    name, empty = "JSON", "{}\n"

    def comments(self, text: str) -> list[str]:
        return json_text.comments(text)

    def parse(self, text: str) -> Any:
        return json_text.parse(text)

    def edit(self, text: str, path: Path, value: object) -> str:
        return json_text.delete(text, path) if value is _GONE else json_text.put(text, path, value)


class _Toml(_HashComments):
    name, empty = "TOML", ""

    def parse(self, text: str) -> Any:
        return tomllib.loads(text)

    def edit(self, text: str, path: Path, value: object) -> str:
        import tomlkit

        if isinstance(value, dict):
            # Within the file, the library would put a table between the next one and its comment.
            table: Any = value
            for key in reversed(path):
                table = [table] if isinstance(key, int) else {key: table}
            appended = "\n\n".join(filter(None, [text.rstrip("\n"), tomlkit.dumps(table)]))
            # It is not valid after an inline table of the same name.
            with suppress(ValueError):
                self.parse(appended)
                return _with_ending_of(text, appended)
        _apply(document := tomlkit.parse(text), path, value)
        return _with_ending_of(text, _with_comments_of(text, document.as_string()))


class _Yaml(_HashComments):
    name, empty = "YAML", ""

    def parse(self, text: str) -> Any:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        try:
            tree = YAML(typ="safe", pure=True).load(text)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            raise ValueError(f"see line {mark.line + 1}" if mark else "it has a stray character") from None
        # A copy for each alias, so that an edit which shows in two places is noticed.
        return _unshared({} if tree is None else tree)

    def edit(self, text: str, path: Path, value: object) -> str:
        from ruamel.yaml import YAML

        yaml, output = YAML(), io.StringIO()
        yaml.preserve_quotes, yaml.width = True, 1 << 20
        yaml.explicit_start = text.startswith("---")
        step = re.search(r"(?m)^\w.*:\n( +)\w", text)
        dash = re.search(r"(?m)^( *)\w.*:\n\1( *)- ", text)
        offset = len(dash[2]) if dash else 2
        yaml.indent(mapping=len(step[1]) if step else 2, sequence=offset + 2, offset=offset)
        if re.search(r"(?m): null$", text):
            yaml.representer.add_representer(
                type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
            )
        # The library drops the comments of a file that has nothing else.
        tree = yaml.load(text)
        kept, tree = (text and text.rstrip("\n") + "\n", {}) if tree is None else ("", tree)
        _apply(tree, path, value)
        yaml.dump(tree, output)
        written = re.sub(r"(?m)^\{\}\n", "", kept + output.getvalue())
        return _with_ending_of(text, _with_comments_of(text, written))


def _unshared(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _unshared(value) for key, value in tree.items()}
    return list(map(_unshared, tree)) if isinstance(tree, list) else tree


def _with_comments_of(old: str, new: str) -> str:
    """Both libraries drop, with an entry, the lines of comment that follow it."""
    before, after = old.split("\n"), new.split("\n")
    lines = []
    for _, start, end, new_start, new_end in SequenceMatcher(None, before, after, False).get_opcodes():
        lines += after[new_start:new_end]
        kept = {each.strip() for each in after[new_start:new_end]}
        lines += [each for each in before[start:end] if each.lstrip()[:1] == "#" and each.strip() not in kept]
    return "\n".join(lines)


def _with_ending_of(old: str, new: str) -> str:
    ending = old[len(old.rstrip("\n")) :] if old.strip() else "\n"
    return new.rstrip("\n") + ending if new.strip() else ""


class SettingsFile(UserFile):
    """Raises FumehoodError for a file that it cannot read, or cannot edit without loss."""

    def __init__(self, path: str, if_missing: str | None = None) -> None:
        super().__init__(path)
        self._format = _Toml() if path.endswith(".toml") else _Yaml() if path.endswith(".yaml") else _Json()
        self._draft = self.text if self.text and self.text.strip() else if_missing or self._format.empty
        try:
            self._tree = self._format.parse(self._draft)
        except (ValueError, RecursionError) as error:
            raise self.refusal(f"is not valid {self._format.name}: {error}", "Mend it first.") from None
        if not isinstance(self._tree, dict):
            raise self.refusal("does not hold a table of settings", "Mend it first.")

    def get(self, path: Path) -> Any:
        """None if there is nothing."""
        tree = self._tree
        for key in path:
            if isinstance(tree, dict):
                tree = tree.get(key)
            elif isinstance(tree, list) and isinstance(key, int) and key < len(tree):
                tree = tree[key]
            else:
                return None
        return tree

    def items(self, path: Path) -> list[Any]:
        return found if isinstance(found := self.get(path), list) else []

    def put(self, path: Path, value: object) -> None:
        """Makes the tables and lists on the way. A list's length, as an index, appends."""
        if self.get(path) == value:
            return
        parent, kind = self.get(path[:-1]), list if isinstance(path[-1], int) else dict
        if parent is None:
            self.put(path[:-1], [value] if kind is list else {path[-1]: value})
        elif isinstance(parent, kind):
            self._edit(path, value)
        else:
            what = "a list" if kind is list else "a table"
            raise self.refusal(f"has a `{dotted(path[:-1])}` that is not {what}", "Mend it first.")

    def delete(self, path: Path, keeping: int = 0) -> None:
        """With the tables and lists that this empties, but for the outermost `keeping` of them."""
        while len(path) > keeping + 1 and len(self.get(path[:-1])) == 1:
            path = path[:-1]
        self._edit(path, _GONE)

    def _edit(self, path: Path, value: object) -> None:
        _apply(expected := copy.deepcopy(self._tree), path, value)
        try:
            text = self._format.edit(self._draft, path, value)
            is_sound = self._format.parse(text) == expected
        except Exception:  # whatever a library makes of a layout that it does not know
            raise self._lossy(path) from None
        if not is_sound or not all(each in text for each in self._format.comments(self._draft)):
            raise self._lossy(path)
        self._tree, self._draft, self.text = expected, text, text

    def _lossy(self, path: Path) -> FumehoodError:
        return self.refusal(
            f"would lose a comment or a setting if `{dotted(path)}` were changed",
            "Move any comment out of that entry, or spell its table in the usual way. Or edit it by hand.",
        )


def dotted(path: Path) -> str:
    return ".".join(key for key in path if isinstance(key, str))
