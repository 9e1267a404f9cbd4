"""What a row of the table of rules says, and the frozen data whose fields such rows are."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NoReturn, Self, TypeVar, cast, dataclass_transform

from fumehood.policy.kinds import Kind

T = TypeVar("T")
GrantedAction = Literal["write", "read", "exec", "connect"]
# The title of a section, and a line: a template for each entry, or a function of the whole policy.
Shown = tuple[str, str | Callable[[Any], str | None]]


class Row:
    def __init__(
        self,
        kind: Kind[Any],
        key: str,  # in a policy file and in a policy's JSON, as in "limits.max_execs"
        *,
        about: str,  # for the JSON Schema
        example: object,  # for the JSON Schema, and for the advice on a mistake
        flag: str = "",  # with its metavar, as in "--max-execs N"; empty if only a file can give the rule
        help: str = "",
        grants: GrantedAction | None = None,  # what `fumehood grant` allows by this flag, if it takes it
        shown: Shown | None = None,  # in `policy show`, which lists the rules on paths by itself
        told: Callable[[Any], str] | None = None,  # from the value, a sentence for `context`
        adds_to: str | None = None,  # for a list that a policy lacks: the field that takes its entries
    ) -> None:
        self.kind, self.key, self.about, self.example = kind, key, about, example
        self.section, _, self.name = key.rpartition(".")
        self.flag, _, self.metavar = flag.partition(" ")
        self.word = self.flag.removeprefix("--")  # begins the rule's name in denials and in `Policy.sources`
        self.help, self.grants, self.shown, self.told, self.adds_to = help, grants, shown, told, adds_to


def row(kind: Kind[T], key: str, **columns: Any) -> T:
    """Declares a field, as `dataclasses.field` does. Its type must be that of the kind's values."""
    return cast(T, Row(kind, key, **columns))


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Frozen:
    """A frozen dataclass whose fields all have defaults.

    Importing `dataclasses` would slow each start, and a NamedTuple cannot inherit fields.
    """

    rows: ClassVar[dict[str, Row]] = {}  # by field, for those that `row` declares
    defaults: ClassVar[dict[str, object]] = {}

    def __init_subclass__(cls) -> None:
        declared = {field: getattr(cls, field) for field in cls.__annotations__}
        rows = {field: each for field, each in declared.items() if isinstance(each, Row)}
        cls.rows = cls.rows | rows
        cls.defaults = cls.defaults | declared | {field: each.kind.default for field, each in rows.items()}

    def __init__(self, **fields: object) -> None:
        if unknown := fields.keys() - self.defaults.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}")
        vars(self).update(self.defaults | fields)

    def _replace(self, **changes: object) -> Self:
        return type(self)(**vars(self) | changes)

    def __setattr__(self, field: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is frozen")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        given = (f"{field}={value!r}" for field, value in vars(self).items() if value != self.defaults[field])
        return f"{type(self).__name__}({', '.join(given)})"

    def entries(self) -> Iterator[str]:
        """Of all its lists."""
        return (str(each) for value in vars(self).values() if isinstance(value, tuple) for each in value)
