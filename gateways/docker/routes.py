"""The Engine API's endpoints, each with the kind of check that it needs."""

import re
from typing import Literal, NamedTuple

Kind = Literal[
    "free",  # reads, or only adds
    "fetch",  # the engine uses the network for it
    "shared",  # acts on what is not one session's
    "tunnel",
    "unknown",
    "create",
    "control",
    "rename",
    "start",
    "remove",
    "update",
    "attach",
    "copy_in",
    "copy_out",
    "commit",
    "exec",
    "use_exec",
    "pull",
    "push",
    "build",
    "create_volume",
    "remove_volume",
    "create_network",
    "remove_network",
    "connect",
    "disconnect",
]


class Route(NamedTuple):
    kind: Kind
    verb: str  # as the docker command has it
    body: Literal["none", "json", "stream"] = "none"
    hijacks: bool = False


UNKNOWN = Route("unknown", "", "stream")

_NAME = "(?P<name>.+)"
_TABLE = {
    "GET|HEAD|OPTIONS /_ping": Route("free", "ping"),
    "GET /version": Route("free", "version"),
    "GET /info": Route("free", "info"),
    "GET /events": Route("free", "events"),
    "GET /system/df": Route("free", "system df"),
    "POST /auth": Route("fetch", "login", "json"),
    "GET /containers/json": Route("free", "ps"),
    "GET /containers/{}/json": Route("free", "inspect"),
    "GET /containers/{}/logs": Route("free", "logs"),
    "GET /containers/{}/top": Route("free", "top"),
    "GET /containers/{}/stats": Route("free", "stats"),
    "GET /containers/{}/changes": Route("free", "diff"),
    "GET /containers/{}/export": Route("free", "export"),
    "GET /containers/{}/checkpoints": Route("free", "checkpoint ls"),
    "POST /containers/{}/wait": Route("free", "wait"),
    "POST /containers/{}/resize": Route("free", "resize"),
    "POST /containers/create": Route("create", "create", "json"),
    "POST /containers/prune": Route("shared", "container prune"),
    "POST /containers/{}/start": Route("start", "start"),
    "POST /containers/{}/restart": Route("start", "restart"),
    "POST /containers/{}/stop": Route("control", "stop"),
    "POST /containers/{}/kill": Route("control", "kill"),
    "POST /containers/{}/pause": Route("control", "pause"),
    "POST /containers/{}/unpause": Route("control", "unpause"),
    "POST /containers/{}/rename": Route("rename", "rename"),
    "POST /containers/{}/update": Route("update", "update", "json"),
    "POST /containers/{}/attach": Route("attach", "attach", hijacks=True),
    "GET /containers/{}/attach/ws": Route("control", "attach", hijacks=True),
    "GET|HEAD /containers/{}/archive": Route("copy_out", "cp from"),
    "PUT /containers/{}/archive": Route("copy_in", "cp to", "stream"),
    "POST /containers/{}/exec": Route("exec", "exec", "json"),
    "DELETE /containers/[^/]+/checkpoints/.+": UNKNOWN,
    "DELETE /containers/{}": Route("remove", "rm"),
    "POST /commit": Route("commit", "commit", "json"),
    "GET /exec/{}/json": Route("free", "exec inspect"),
    "POST /exec/{}/resize": Route("free", "exec resize"),
    "POST /exec/{}/start": Route("use_exec", "exec start", "json", hijacks=True),
    "GET /images/json": Route("free", "images"),
    "GET /images/search": Route("fetch", "search"),
    "GET /images/get": Route("free", "save"),
    "GET /images/{}/get": Route("free", "save"),
    "GET /images/{}/json": Route("free", "image inspect"),
    "GET /images/{}/history": Route("free", "history"),
    "GET /distribution/{}/json": Route("fetch", "manifest inspect"),
    "POST /images/create": Route("pull", "pull", "stream"),
    "POST /images/load": Route("free", "load", "stream"),
    "POST /images/prune": Route("shared", "image prune"),
    "POST /images/{}/tag": Route("free", "tag"),
    "POST /images/{}/push": Route("push", "push"),
    "DELETE /images/{}": Route("shared", "rmi"),
    "POST /build": Route("build", "build", "stream"),
    "POST /build/cancel": Route("free", "build cancel"),
    "POST /build/prune": Route("shared", "builder prune"),
    "POST /session": Route("tunnel", "buildkit session", hijacks=True),
    "POST /grpc": Route("tunnel", "buildkit grpc", hijacks=True),
    "GET /volumes": Route("free", "volume ls"),
    "GET /volumes/{}": Route("free", "volume inspect"),
    "POST /volumes/create": Route("create_volume", "volume create", "json"),
    "POST /volumes/prune": Route("shared", "volume prune"),
    "DELETE /volumes/{}": Route("remove_volume", "volume rm"),
    "GET /networks": Route("free", "network ls"),
    "GET /networks/{}": Route("free", "network inspect"),
    "POST /networks/create": Route("create_network", "network create", "json"),
    "POST /networks/prune": Route("shared", "network prune"),
    "POST /networks/{}/connect": Route("connect", "network connect", "json"),
    "POST /networks/{}/disconnect": Route("disconnect", "network disconnect", "json"),
    "DELETE /networks/{}": Route("remove_network", "network rm"),
    "GET /plugins": Route("free", "plugin ls"),
    "GET /plugins/{}/json": Route("free", "plugin inspect"),
}
# The reads of Podman's own API. Its other GETs can run a command or reveal a secret.
_LIBPOD_READS = {
    "_ping": "ping",
    "version": "version",
    "info": "info",
    "events": "events",
    "system/df": "system df",
    "containers/json": "ps",
    "containers/stats": "stats",
    "containers/showmounted": "mount",
    "containers/{}/(?:json|exists)": "inspect",
    **{f"containers/{{}}/{verb}": verb for verb in ("logs", "top", "stats", "export")},
    "containers/{}/changes": "diff",
    "exec/{}/json": "exec inspect",
    "images/json": "images",
    "images/export": "save",
    "images/{}/get": "save",
    "images/{}/(?:json|exists|resolve)": "image inspect",
    **{f"images/{{}}/{verb}": f"image {verb}" for verb in ("history", "tree", "changes")},
    **{f"{kind}s/json": f"{kind} ls" for kind in ("volume", "network", "pod")},
    **{f"{kind}s/{{}}/(?:json|exists)": f"{kind} inspect" for kind in ("volume", "network", "pod")},
    "pods/stats": "pod stats",
    "pods/{}/top": "pod top",
}
_TABLE |= {f"GET|HEAD /libpod/{path}": Route("free", verb) for path, verb in _LIBPOD_READS.items()}
_TABLE |= {
    "POST /libpod/containers/{}/wait": Route("free", "wait"),
    "GET|HEAD /libpod/containers/{}/archive": Route("copy_out", "cp from"),
    "GET /libpod/images/search": Route("fetch", "search"),
}
_PATTERNS = [
    (key.split()[0].split("|"), re.compile(key.split()[1].format(_NAME)), route)
    for key, route in _TABLE.items()
]


class Match(NamedTuple):
    route: Route
    name: str  # what the path names, if anything
    before: str
    after: str

    def path_with(self, name: str) -> str:
        return self.before + name + self.after


def match(method: str, path: str) -> Match:
    for methods, pattern, route in _PATTERNS:
        if method in methods and (found := pattern.fullmatch(path)):
            start, end = found.span("name") if pattern.groups else (len(path), len(path))
            return Match(route, path[start:end], path[:start], path[end:])
    return Match(UNKNOWN, "", path, "")
