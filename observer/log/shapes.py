"""The fields of each kind of line, as validation.py checks them.

Written by scripts/generate_formats.py from observer/events.py. Do not edit it.
"""

from types import EllipsisType as Absent
from types import NoneType

# Each field has a name, its types, and what it must hold: text that matches a pattern, items of some types,
# or objects of a shape.
Shape = tuple[tuple[str, tuple[type, ...], "str | set[type] | Shape | None"], ...]

FILE_KINDS = ("create", "open", "write", "map", "attr", "rename", "link", "delete")

_GAP_ENTRY: Shape = (
    ("code", (str,), None),
    ("text", (str,), None),
)
_LINKED_FILE: Shape = (
    ("path", (str,), None),
    ("link", (str,), None),
)
_LEFT_OUT: Shape = (
    ("path", (str,), None),
    ("reason", (str,), None),
)
_SNAPSHOT_FACTS: Shape = (
    ("files", (int,), None),
    ("bytes", (int,), None),
    ("left_out", (list,), _LEFT_OUT),
    ("left_out_count", (int,), None),
)
_ATTACHMENT: Shape = (
    ("cgroup", (str,), None),
    ("container", (str, NoneType), None),
)
_USAGE: Shape = (
    ("cpu_ms", (int, NoneType), None),
    ("peak_memory_bytes", (int, NoneType), None),
)
_TOUCHED_FILE: Shape = (
    ("path", (str,), None),
    ("by", (int,), None),
)
_STORED_STATE: Shape = (
    ("type", (str,), r"file|folder|symlink|fifo|other|unknown"),
    ("mode", (int, Absent), None),
    ("size", (int, Absent), None),
    ("sha256", (str, NoneType, Absent), r"[0-9a-f]{64}"),
    ("left_out", (str, NoneType, Absent), None),
    ("stamp", (str, NoneType, Absent), None),
    ("secret", (bool, NoneType, Absent), None),
)

HEADER: Shape = (
    ("format", (int,), None),
    ("session", (str,), None),
    ("name", (str, NoneType), None),
    ("profile", (str,), None),
    ("labels", (dict,), {str}),
    ("command", (list,), {str}),
    ("user", (str,), None),
    ("host", (str,), None),
    ("kernel", (str,), None),
    ("version", (str,), None),
    ("backend", (str,), None),
    ("started_at", (str,), None),
    ("roots", (list,), {str}),
    ("policy", (dict,), None),
    ("gaps", (list,), _GAP_ENTRY),
    ("uid", (int, Absent), None),
    ("caller_uid", (int, Absent), None),
    ("home", (str, Absent), None),
    ("cwd", (str, Absent), None),
    ("linked", (list, Absent), _LINKED_FILE),
    ("snapshot", (dict, NoneType, Absent), _SNAPSHOT_FACTS),
    ("reads", (str, Absent), r"none|secrets|roots|all"),
    ("has_names", (bool, Absent), None),
    ("attached", (dict, Absent), _ATTACHMENT),
)

SHAPES: dict[str, Shape] = {
    "exec": (
        ("time", (str,), None),
        ("id", (int,), None),
        ("parent", (int, NoneType), None),
        ("pid", (int,), None),
        ("argv", (list,), {str}),
        ("exe", (str,), None),
        ("cwd", (str,), None),
        ("argv_cut", (bool, Absent), None),
        ("found", (bool, Absent), None),
        ("container", (str, Absent), None),
    ),
    "exit": (
        ("time", (str,), None),
        ("id", (int,), None),
        ("exit_code", (int,), None),
    ),
    "create": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("type", (str,), None),
    ),
    "open": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
    ),
    "write": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("inode", (int, Absent), None),
        ("unlinked", (bool, Absent), None),
    ),
    "map": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("inode", (int, Absent), None),
        ("unlinked", (bool, Absent), None),
        ("was", (str, Absent), r"[0-9]{1,20}"),
    ),
    "attr": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("inode", (int, Absent), None),
        ("unlinked", (bool, Absent), None),
        ("what", (str, Absent), None),
        ("was", (str, Absent), r"[0-9]{1,20}"),
    ),
    "rename": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("old_path", (str,), None),
        ("replaced", (bool, Absent), None),
        ("exchange", (bool, Absent), None),
    ),
    "link": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("old_path", (str,), None),
    ),
    "delete": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("type", (str,), None),
    ),
    "layer": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("act", (str,), None),
        ("path", (str,), None),
        ("container", (str, Absent), None),
        ("volume", (str, Absent), None),
        ("type", (str, Absent), None),
        ("old_path", (str, Absent), None),
        ("replaced", (bool, Absent), None),
    ),
    "read": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
    ),
    "secret_read": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("path", (str,), None),
        ("named_as", (str,), None),
        ("expected", (bool,), None),
        ("new_name", (str, Absent), None),
    ),
    "deny": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("denied", (str,), None),
        ("target", (str,), None),
        ("rule", (str,), None),
        ("hint", (str,), None),
        ("count", (int,), None),
        ("enforced", (bool,), None),
    ),
    "connect": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("target", (str,), None),
        ("protocol", (str,), None),
        ("count", (int,), None),
        ("host", (str, Absent), None),
    ),
    "connect_result": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("target", (str,), None),
        ("outcome", (str,), None),
        ("count", (int,), None),
    ),
    "listen": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("address", (str,), None),
        ("port", (int,), None),
        ("protocol", (str,), None),
    ),
    "leftover": (
        ("time", (str,), None),
        ("id", (int, NoneType), None),
        ("pid", (int,), None),
        ("argv", (list,), {str}),
        ("ports", (list,), {int}),
        ("killed", (bool,), None),
    ),
    "discarded": (
        ("time", (str,), None),
        ("path", (str,), None),
        ("type", (str,), None),
        ("files", (int,), None),
        ("bytes", (int,), None),
    ),
    "env": (
        ("time", (str,), None),
        ("dropped", (list,), {str}),
    ),
    "gap": (
        ("time", (str,), None),
        ("code", (str,), None),
        ("text", (str,), None),
    ),
    "lost": (
        ("time", (str,), None),
        ("total", (int,), None),
    ),
    "usage": (
        ("time", (str,), None),
        ("cpu_ms", (int, NoneType), None),
        ("peak_memory_bytes", (int, NoneType), None),
    ),
    "limit": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("limit", (str,), None),
        ("count", (int,), None),
        ("killed", (bool, Absent), None),
    ),
    "overlap": (
        ("time", (str,), None),
        ("path", (str,), None),
        ("session", (str,), None),
    ),
    "command_end": (
        ("time", (str,), None),
        ("ended_by", (str, NoneType), None),
        ("exit_code", (int, NoneType), None),
        ("usage", (dict, Absent), _USAGE),
    ),
    "change": (
        ("time", (str,), None),
        ("path", (str,), None),
        ("change", (str,), None),
        ("type", (str,), None),
        ("by", (list,), {int}),
        ("rule", (str,), None),
        ("old_path", (str, Absent), None),
        ("modified", (bool, Absent), None),
        ("replaced", (bool, Absent), None),
        ("attributes", (list, Absent), {str}),
    ),
    "ask": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("id", (str,), None),
        ("asks", (str,), None),
        ("what", (str,), None),
        ("rule", (str, NoneType), None),
    ),
    "decision": (
        ("time", (str,), None),
        ("id", (str,), None),
        ("decision", (str,), None),
        ("decided_by", (str,), None),
        ("answer", (str, NoneType), None),
    ),
    "grant": (
        ("time", (str,), None),
        ("action", (str,), None),
        ("path", (str,), None),
        ("rule", (str,), None),
        ("granted_by", (str,), None),
    ),
    "mark": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("phase", (str,), None),
        ("id", (str,), None),
        ("tool", (str,), None),
        ("summary", (str,), None),
        ("touched", (list, Absent), _TOUCHED_FILE),
    ),
    "call": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("call", (str,), None),
        ("about", (str, NoneType, Absent), None),
    ),
    "fetch": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("host", (str,), None),
        ("port", (int,), None),
        ("rule", (str, Absent), None),
        ("outcome", (str,), None),
        ("sent", (int,), None),
        ("received", (int,), None),
    ),
    "lookup": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("name", (str,), None),
        ("server", (str,), None),
        ("addresses", (list,), {str}),
    ),
    "publish": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("port", (int,), None),
        ("published", (str, NoneType), None),
    ),
    "docker": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("what", (str,), None),
        ("request", (str,), None),
        ("outcome", (str,), None),
    ),
    "container": (
        ("time", (str,), None),
        ("by", (int,), None),
        ("id", (str,), None),
        ("name", (str, NoneType, Absent), None),
        ("image", (str, NoneType, Absent), None),
        ("state", (str,), None),
    ),
    "content": (
        ("time", (str,), None),
        ("path", (str,), r"(?![\s\S]*/\.{0,2}(?![^/]))/[^\x00]*"),
        ("before", (dict, NoneType), _STORED_STATE),
        ("after", (dict, NoneType), _STORED_STATE),
        ("doubt", (str, Absent), None),
    ),
    "end": (
        ("time", (str,), None),
        ("ended_by", (str, NoneType), None),
        ("exit_code", (int, NoneType), None),
        ("lost_events", (int,), None),
        ("usage", (dict, Absent), _USAGE),
    ),
    "seal": (
        ("through", (int,), None),
        ("hash", (str,), None),
        ("signature", (str, Absent), None),
    ),
}
