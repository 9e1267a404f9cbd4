"""Folds what a session's gateways logged: fetches, Docker calls and containers."""

from fumehood.base.text import Json


def _credit(entry: Json, actor: int) -> None:
    if actor:
        entry["by"].add(actor)


def _listed(table: dict[object, Json]) -> list[Json]:
    return [{**entry, "by": sorted(entry["by"])} for entry in table.values()]


class GatewayUses:
    def __init__(self) -> None:
        self._fetches: dict[object, Json] = {}
        self._calls: dict[object, Json] = {}
        self._containers: dict[object, Json] = {}

    def fetch(self, event: Json) -> None:
        """Each is logged as it opens, and again as it ends."""
        host, port, outcome = event["host"], event["port"], event["outcome"]
        blank = {"count": 0, "failed": 0, "last_failure": None, "bytes_sent": 0, "bytes_received": 0}
        entry = self._fetches.setdefault((host, port), {"host": host, "port": port, **blank, "by": set()})
        entry["count"] += outcome == "opened"
        if outcome not in ("opened", "ok"):
            entry["failed"] += 1
            entry["last_failure"] = outcome.removeprefix("failed: ")
        entry["bytes_sent"] += event["sent"]
        entry["bytes_received"] += event["received"]
        _credit(entry, event["by"])

    def docker(self, event: Json) -> None:
        fields = {name: event[name] for name in ("what", "request", "outcome")}
        entry = self._calls.setdefault(tuple(fields.values()), {**fields, "count": 0, "by": set()})
        entry["count"] += 1
        _credit(entry, event["by"])

    def container(self, event: Json) -> None:
        entry = self._containers.setdefault(event["id"], {"name": None, "image": None, "by": set()})
        entry |= {name: event[name] for name in ("id", "name", "image", "state") if event[name]}
        _credit(entry, event["by"] if event["state"] == "created" else 0)

    def connected(self) -> list[Json]:
        return [
            {
                "target": f"[{each['host']}]:{each['port']}"
                if ":" in each["host"]
                else f"{each['host']}:{each['port']}",
                "protocol": "proxy",
                "host": each["host"],
                "by": each["by"],
                "count": max(each["count"], each["failed"]),
            }
            for each in _listed(self._fetches)
        ]

    def sections(self) -> Json:
        tables = {"fetches": self._fetches, "docker": self._calls, "containers": self._containers}
        return {name: _listed(table) for name, table in tables.items()}
