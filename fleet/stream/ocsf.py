"""Events in the classes of OCSF 1.8. docs/reference/ocsf.md has the mapping."""

import ipaddress
import json
import posixpath
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from fumehood.base.text import as_unicode, has_raw_bytes
from fumehood.base.times import seconds_since_epoch
from fumehood.base.version import VERSION
from fumehood.fleet.stream.lines import MISSED, Fields
from fumehood.observer.events import Event, Header, NetChange
from fumehood.observer.receipt.runs_later import Flags

Object = dict[str, Any]

_OTHER, _FILE, _PROCESS, _FINDING, _NETWORK, _DNS = 0, 1001, 1007, 2004, 4001, 4003
_CLASS_NAMES = {
    _OTHER: "Base Event",
    _FILE: "File System Activity",
    _PROCESS: "Process Activity",
    _FINDING: "Detection Finding",
    _NETWORK: "Network Activity",
    _DNS: "DNS Activity",
}
_ACTIVITIES = {
    _OTHER: {},
    _FILE: {"Create": 1, "Read": 2, "Update": 3, "Delete": 4, "Rename": 5, "Set Attributes": 6, "Open": 14},
    _PROCESS: {"Launch": 1, "Terminate": 2},
    _FINDING: {"Create": 1, "Update": 2},
    _NETWORK: {"Open": 1, "Close": 2, "Fail": 4, "Refuse": 5, "Listen": 7},
    _DNS: {"Query": 1, "Response": 2},
}
_OTHER_ID = 99
# By an event's kind, a net change, or an act in a container's layer.
_FILE_ACTIVITIES = {
    **dict.fromkeys(("create", "link", "created"), "Create"),
    **dict.fromkeys(("read", "secret_read"), "Read"),
    **dict.fromkeys(("write", "map", "modified"), "Update"),
    **dict.fromkeys(("delete", "deleted"), "Delete"),
    **dict.fromkeys(("rename", "renamed"), "Rename"),
    **dict.fromkeys(("attr", "metadata"), "Set Attributes"),
    "open": "Open",
}
_FILE_TYPES = {"file": 1, "folder": 2, "symlink": 7, "other": _OTHER_ID}
_INFORMATIONAL, _LOW, _MEDIUM, _HIGH = 1, 2, 3, 4
_SEVERITIES = {"gap": _LOW, "limit": _LOW, "lost": _MEDIUM, "deny": _MEDIUM, MISSED: _MEDIUM}
_BLOCKED = {"action_id": 2, "action": "Denied", "disposition_id": 2, "disposition": "Blocked"}
_AUDITED = {"action_id": 1, "action": "Allowed", "disposition_id": 17, "disposition": "Logged"}
_INBOUND, _OUTBOUND = 1, 2
_MOST_PROCESSES = 20_000


def _milliseconds(time: object) -> int:
    with suppress(ValueError, TypeError, OverflowError):
        return int(seconds_since_epoch(cast(str, time)) * 1000)
    return 0


def _spelt(event: Fields) -> Fields:
    """OCSF's objects have no room for a name's exact bytes. `unmapped` has them."""
    if not any(map(has_raw_bytes, event.values())):
        return event
    return cast(Fields, json.loads(as_unicode(json.dumps(event, ensure_ascii=False), "\\\\")))


def _file(path: str, kind: str | None = None) -> Object:
    return {"name": posixpath.basename(path) or path, "path": path, "type_id": _FILE_TYPES.get(kind or "", 0)}


def _is_address(text: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(text)) and "%" not in text
    return False


def _endpoint(host: str, port: int | None = None) -> Object:
    return {"ip" if _is_address(host) else "hostname": host} | ({} if port is None else {"port": port})


def _target(target: str) -> Object:
    host, _, port = target.rpartition(":")
    if target.startswith(("/", "@")) or not (host and port.isdecimal() and len(port) <= 5):
        return {"name": target}
    return _endpoint(host.strip("[]"), int(port))


def _connection(protocol: str, direction: int = _OUTBOUND) -> Object:
    return {"connection_info": {"direction_id": direction, "protocol_name": protocol}}


class Ocsf:
    def __init__(self, host: str, session: str | None, header: Header | None) -> None:
        host = as_unicode(host)
        self._key, self._session = f"{host}/{session or ''}", session or ""
        self._device = {"hostname": host, "type_id": 0}
        self._flags = Flags(header) if header else None
        self._actor: Object = {"session": {"uid": self._session}}
        if header:
            self._actor["user"] = {"name": as_unicode(header["user"])}
        self._processes: dict[int, Object] = {}

    def recall(self, event: Fields) -> None:
        event = _spelt(event)
        if len(self._processes) >= 2 * _MOST_PROCESSES:
            self._processes = dict(list(self._processes.items())[_MOST_PROCESSES:])
        process = self._processes[event["id"]] = {
            "uid": f"{self._key}#{event['id']}",
            "pid": event["pid"],
            "name": posixpath.basename(event["exe"]),
            "file": _file(event["exe"], "file"),
            "cmd_line": shlex.join(event["argv"]),
            "working_directory": event["cwd"],
        }
        if "container" in event:
            process["container"] = {"uid": event["container"]}

    def _process(self, number: int) -> Object:
        """One that is still at work moves to the end, and so is not the next to be forgotten."""
        if process := self._processes.pop(number, None):
            self._processes[number] = process
        return process or {"uid": f"{self._key}#{number}"}

    def _by(self, event: Fields) -> Object:
        by = event.get("parent" if event["kind"] == "exec" else "id" if event["kind"] == "exit" else "by")
        number = by[-1] if isinstance(by, list) and by else by
        return self._actor | ({"process": self._process(number)} if number and type(number) is int else {})

    def objects(self, event: Fields) -> Iterator[Fields]:
        if event["kind"] == "exec":
            self.recall(event)
        unmapped, event = {"unmapped": event}, _spelt(event)
        yield self._object(event, *self._classified(event)) | unmapped
        if finding := self._finding(event):
            activity = "Update" if event["kind"] == "change" else "Create"
            yield self._object(event, _FINDING, activity, finding) | unmapped

    def _object(self, event: Fields, class_uid: int, activity: str, own: Object) -> Object:
        kind, activity_id = event["kind"], _ACTIVITIES[class_uid].get(activity, _OTHER_ID)
        return {
            "class_uid": class_uid,
            "class_name": _CLASS_NAMES[class_uid],
            "category_uid": class_uid // 1000,
            "activity_id": activity_id,
            "activity_name": activity,
            "type_uid": class_uid * 100 + activity_id,
            "severity_id": _SEVERITIES.get(kind, _INFORMATIONAL),
            "time": _milliseconds(event.get("time")),
            "metadata": {
                "version": "1.8.0",
                "product": {"name": "Fumehood", "vendor_name": "Fumehood", "version": VERSION},
                "profiles": ["host", "container", *["security_control"] * (kind == "deny")],
                "uid": f"{self._key}/{event['seq']}" + "/finding" * (class_uid == _FINDING),
                "correlation_uid": self._session,
                "sequence": event["seq"],
                "event_code": kind,
            },
            "device": self._device,
            "actor": self._by(event),
            **own,
        }

    def _classified(self, event: Fields) -> tuple[int, str, Object]:
        match kind := event["kind"]:
            case "exec":
                return _PROCESS, "Launch", {"process": self._process(event["id"])}
            case "exit":
                ended = {"process": self._process(event["id"]), "exit_code": event["exit_code"]}
                return _PROCESS, "Terminate", ended
            case "change":
                return _file_activity(event, event["change"])
            case "layer":
                return _file_activity(event, event["act"])
            case "create" | "open" | "write" | "map" | "attr" | "rename" | "link" | "delete":
                return _file_activity(event, kind)
            case "read" | "secret_read":
                return _file_activity(event, kind)
            case "connect" | "connect_result" | "fetch" | "listen":
                return _NETWORK, *_network_activity(event)
            case "lookup":
                answers = [{"rdata": each} for each in event["addresses"]]
                asked = {"query": {"hostname": event["name"]}, "dst_endpoint": _endpoint(event["server"])}
                return _DNS, "Response", asked | {"answers": answers}
            case "deny":
                return self._denial(event)
            case "gap" | "missed":
                return _OTHER, kind, {"message": str(event.get("text"))}
        return _OTHER, kind, {}

    def _denial(self, event: Fields) -> tuple[int, str, Object]:
        action, target = event["denied"], event["target"]
        control = {
            **(_BLOCKED if event["enforced"] else _AUDITED),
            "status_id": 2 if event["enforced"] else 1,
            "policy": {"name": event["rule"]},
            "count": event["count"],
            "message": f"{'denied' if event['enforced'] else 'audited'}: {action} {target}",
        }
        if action == "exec":
            return _PROCESS, "Launch", control | {"process": {"uid": f"{self._key}#", "cmd_line": target}}
        if action == "connect" and not any(each in target for each in ":/@ "):
            asked = {"query": {"hostname": target}, "dst_endpoint": {"name": "gateway"}}
            return _DNS, "Query", control | asked
        if action == "connect":
            return _NETWORK, "Open", control | {"dst_endpoint": _target(target)}
        if action in ("read", "write") or (action == "tamper" and target.startswith("/")):
            return _FILE, "Read" if action == "read" else "Update", control | {"file": _file(target)}
        return _OTHER, action, control

    def _finding(self, event: Fields) -> Object | None:
        if event["kind"] == "secret_read" and not event["expected"]:
            sort, title = "unexpected read", "A secret was opened by a program that it is not for"
        elif not self._flags:
            return None
        elif flag := (
            self._flags.of_change(cast(NetChange, event))
            if event["kind"] == "change"
            else self._flags.of_event(cast(Event, event))
        ):
            sort, title = "flagged change", f"A file that acts outside the session was changed ({flag})"
        else:
            return None
        return {
            "severity_id": _HIGH,
            "message": f"{sort}: {event['path']}",
            "finding_info": {"uid": f"{self._key}/{sort}:{event['path']}", "title": title, "types": [sort]},
            "evidences": [{"file": _file(event["path"]), "actor": self._by(event)}],
        }


def _file_activity(event: Fields, act: str) -> tuple[int, str, Object]:
    activity, file = _FILE_ACTIVITIES.get(act, act), _file(event["path"], event.get("type"))
    if activity == "Rename" and "old_path" in event:
        return _FILE, activity, {"file": _file(event["old_path"], event.get("type")), "file_result": file}
    return _FILE, activity, {"file": file}


def _network_activity(event: Fields) -> tuple[str, Object]:
    if event["kind"] == "listen":
        own = {"src_endpoint": _endpoint(event["address"], event["port"])}
        return "Listen", own | _connection(event["protocol"], _INBOUND)
    has_failed = event.get("outcome", "").startswith("failed")
    status = {"status_id": 2 if has_failed else 1}
    if event["kind"] == "fetch":
        own = {"dst_endpoint": _endpoint(event["host"], event["port"]), **_connection("tcp")}
        if event["outcome"] == "opened":
            return "Open", own
        traffic = {"bytes_out": event["sent"], "bytes_in": event["received"]}
        return "Fail" if has_failed else "Close", own | status | {"traffic": traffic}
    peer = _target(event["target"]) | ({"hostname": event["host"]} if "host" in event else {})
    own = {"dst_endpoint": peer, "count": event["count"], **_connection(event.get("protocol", "tcp"))}
    return "Fail" if has_failed else "Open", own | (status if event["kind"] == "connect_result" else {})
