"""Finds the reasons to ask about one call, and replaces the names in it with the ids that were judged."""

import os
from collections.abc import Awaitable, Callable

from fumehood.base.text import Json, command_line
from fumehood.gateways.docker import routes
from fumehood.gateways.docker.binds import ApprovalReason, Bind, denies_met, judge_bind
from fumehood.gateways.docker.calls import Call
from fumehood.gateways.docker.documents import Struct, field_names, malformed
from fumehood.gateways.docker.engine import Engine
from fumehood.gateways.docker.owned_resources import Container, OwnedResources, name_of
from fumehood.gateways.docker.reach import NAMESPACES, PAST_THE_POLICY, Reach, setting, unknown_settings
from fumehood.gateways.http import HttpError
from fumehood.gateways.link import Peer
from fumehood.policy.rules import Rules

LABEL = "fumehood.session"
NOT_ITS_OWN = "docker: not made by this session"
LIMITED_NETWORK = "docker: the session's network is limited"
UNKNOWN_ENDPOINT = "docker: unknown endpoint"
OPAQUE = "docker: BuildKit's tunnels cannot be read"
MAX_MOUNTS = MAX_NETWORKS = 1000
_MAX_SHOWN = 2000

_EXEC = field_names("""
    User Tty ConsoleSize AttachStdin AttachStderr AttachStdout Detach DetachKeys Env WorkingDir Cmd Container
""")
_VOLUME = field_names("Name Driver DriverOpts Labels")
_NETWORK = field_names(
    "Name CheckDuplicate Driver Scope EnableIPv4 EnableIPv6 IPAM Internal Attachable Labels"
)
_BUILD = field_names("""
    t dockerfile q nocache cachefrom pull rm forcerm memory memswap cpushares cpusetcpus cpusetmems cpuperiod
    cpuquota buildargs shmsize squash labels networkmode platform target version buildid session ulimits
    extrahosts remote outputs
""")


def _limit_mounts(count: int) -> None:
    if count > MAX_MOUNTS:
        raise malformed(f"it has over {MAX_MOUNTS:,} mounts")


class RequestReview:
    """One call. `judge` may be repeated, since the disk can change while a person thinks."""

    def __init__(
        self, call: Call, peer: Peer, *, session: str, rules: Rules, engine: Engine, owned: OwnedResources
    ) -> None:
        self.call, self.peer = call, peer
        self._session, self._rules, self._engine, self._owned = session, rules, engine, owned
        self._match = routes.match(call.method, call.path)
        self.route = self._match.route
        self._target = self._subject = self._match.name  # the first becomes an id, the second a name
        self._particulars = ""
        self._reasons: list[ApprovalReason] = []
        self.approved: set[ApprovalReason] = set()
        self.is_logged = False
        self._new_volumes: set[str] = set()
        # What to note of the engine's answer, if it is a success.
        self.on_success: Callable[[Json], Awaitable[None]] | None = None

    @property
    def summary(self) -> str:
        return " ".join(filter(None, ("docker", self.route.verb, self._subject[:_MAX_SHOWN])))

    @property
    def request(self) -> str:
        return f"{self.call.method} {self._match.path_with(self._subject if self._match.name else '')}"

    def question(self, reasons: list[ApprovalReason]) -> str:
        details = "; ".join(reason.detail for reason in reasons if reason.detail)
        return " ".join(filter(None, (self.summary, self._particulars, details and f"({details})")))

    async def judge(self) -> list[ApprovalReason]:
        self._reasons = []
        if self.route.kind != "free":
            await getattr(self, f"_{self.route.kind}")()
        elif self.call.path.startswith(("/containers/", "/exec/")):
            own = self._owned.containers.get(self._target)
            self._subject = own.name if own else self._owned.execs.get(self._target, self._subject)
        return [reason for reason in dict.fromkeys(self._reasons) if reason not in self.approved]

    @property
    def _body(self) -> Struct:
        return Struct(self.call.document)

    def _pin(self, identity: str) -> None:
        self._target = identity
        self.call.path = self._match.path_with(identity)

    def _label(self) -> None:
        self._body["Labels"] = self._body.mapping("Labels") | {LABEL: self._session}

    def _show_query(self) -> None:
        given = [(name, value) for name, value in self.call.query if value not in ("", "{}")]
        self._particulars = " ".join(f"{name}={value}" for name, value in given)

    # Calls that name nothing of the session's.

    async def _fetch(self) -> None:
        if self._rules.policy.limits_network:
            self._reasons.append(ApprovalReason(LIMITED_NETWORK, "the engine would use the network for it"))

    async def _shared(self) -> None:
        self._show_query()
        self._reasons.append(ApprovalReason(NOT_ITS_OWN))

    async def _tunnel(self) -> None:
        if not self._rules.policy.allow_buildkit:
            self._reasons.append(ApprovalReason(OPAQUE, "a tunnel that cannot be judged"))

    async def _unknown(self) -> None:
        self._subject = f"{self.call.method} {self.call.path}"
        self._show_query()
        self._reasons.append(ApprovalReason(UNKNOWN_ENDPOINT))

    async def _pull(self) -> None:
        image, tag = self.call.value("fromImage"), self.call.value("tag")
        joint = "@" if ":" in tag else ":"
        self._subject = image + joint + tag if image and tag else image or self.call.value("fromSrc")
        if not image:
            self.route = self.route._replace(verb="import")
        if image or self.call.values("fromSrc") != ["-"]:
            await self._fetch()

    async def _build(self) -> None:
        self._subject = self.call.value("t")
        await self._fetch()
        for name, value in self.call.query:
            if (
                name not in _BUILD
                and value not in ("", "null", "[]")
                and (name, value) != ("isolation", "default")
            ):
                self._reasons.append(setting(name, value))
        modes = [mode for mode in self.call.values("networkmode") if mode not in ("", "default")]
        await self._weigh_networks(Reach(networks=modes))

    # Containers.

    async def _find(self, name: str) -> Json:
        if not (found := await self._engine.container(name)):
            raise HttpError(404, f"No such container: {name}")
        return found

    async def _look_up(self) -> Json:
        found = await self._find(self._target)
        self._pin(found["Id"])
        self._subject = name_of(found)
        return found

    async def _control(self) -> Container | None:
        await self._look_up()
        if not (own := self._owned.containers.get(self._target)):
            self._reasons.append(ApprovalReason(NOT_ITS_OWN))
        return own

    async def _rename(self) -> None:
        own = await self._control()
        self._particulars = name = self.call.value("name")

        async def note(_: Json) -> None:
            if own:
                own.name = name.removeprefix("/")

        self.on_success = note

    async def _start(self) -> None:
        """The engine looks a network's name up anew at each start."""
        if own := await self._mount():
            await self._weigh_networks(own.reach)

    async def _mount(self) -> Container | None:
        """The engine follows a mount's source anew each time it mounts it."""
        if own := await self._control():
            self.approved = own.approved
            await self._weigh_mounts(own.reach)
        return own

    async def _copy_in(self) -> None:
        self._particulars = self.call.value("path")
        await self._mount()

    async def _copy_out(self) -> None:
        found = await self._look_up()
        if self._target in self._owned.containers:
            await self._mount()
            return
        self._particulars = self.call.value("path")
        reach = Reach()
        for mount in found.get("Mounts") or ():
            if mount.get("Type") == "bind":
                reach.binds.append(Bind(mount["Source"]))
            elif mount.get("Name") and (volume := await self._engine.volume(mount["Name"])):
                reach.add_volume_driver(volume.get("Driver", ""), volume.get("Options") or {})
        for source in (os.path.realpath(bind.source) for bind in reach.binds):
            if rule := next(denies_met(source, self._rules, is_written=False), None):
                self._reasons.append(ApprovalReason(rule.name, f"it mounts {source}, over a hidden path"))

    async def _remove(self) -> None:
        await self._control()
        if not self.call.is_on("link"):
            self.on_success = lambda _: self._owned.drop(self._target, "removed", self.peer)

    async def _attach(self) -> None:
        await (self._control() if self.call.is_on("stdin") else self._look_up())

    async def _update(self) -> None:
        own = await self._control()
        reach = Reach(binds=[*own.reach.binds], volumes=[*own.reach.volumes]) if own else Reach()
        self.approved |= own.approved if own else set()
        reach.add_host_config(self._body)
        self._reasons += reach.reasons
        await self._weigh_mounts(reach)

    async def _commit(self) -> None:
        found = await self._find(self.call.value("container"))
        self._subject = name_of(found)
        others = [(name, value) for name, value in self.call.query if name != "container"]
        self.call.query = [("container", found["Id"]), *others]
        if found["Id"] not in self._owned.containers:
            self._reasons.append(ApprovalReason(NOT_ITS_OWN))

    async def _exec(self) -> None:
        await self._control()
        self._particulars = command_line(self._body.texts("Cmd"))
        self._reasons += unknown_settings(self._body, _EXEC)

        async def note(answer: Json) -> None:
            self._owned.execs[str(answer.get("Id"))] = self._subject

        self.on_success = note

    async def _use_exec(self) -> None:
        self._subject = self._owned.execs.get(self._target, self._target)
        if self._target not in self._owned.execs:
            self._reasons.append(ApprovalReason(NOT_ITS_OWN))

    async def _create(self) -> None:
        body, reach = self._body, Reach()
        self._subject = image = body.text("Image")
        self._particulars = f"as {name}" if (name := self.call.value("name")) else ""
        reach.add_container(body)
        self._reasons += reach.reasons
        for host in (body.struct("HostConfig"), body):
            await self._weigh_sharing(host, reach)
        await self._weigh_mounts(reach)
        await self._weigh_networks(reach)
        self._label()

        async def note(answer: Json) -> None:
            if identity := answer.get("Id"):
                made = Container(identity, name or identity[:12], image[:_MAX_SHOWN], reach, self.approved)
                await self._owned.add(made, self.peer)
                await self._note_volumes(answer)

        self.on_success = note

    async def _weigh_sharing(self, host: Struct, reach: Reach) -> None:
        for field in NAMESPACES:
            kind, is_joined, name = host.text(field).partition(":")
            if kind == "container" and is_joined:
                host[field] = f"container:{await self._share(name, f'shares the {field} of')}"
        by_id = []
        donors = host.texts("VolumesFrom")
        for spelling in donors:
            _limit_mounts(max(len(donors), len(reach.binds) + len(reach.volumes)))
            name, colon, mode = spelling.partition(":")
            identity = await self._share(name, "mounts the volumes of")
            by_id.append(identity + colon + mode)
            if own := self._owned.containers.get(identity):
                reach.binds += own.reach.binds
                reach.volumes += own.reach.volumes
        if by_id:
            host["VolumesFrom"] = by_id

    async def _share(self, name: str, how: str) -> str:
        if not (found := await self._engine.container(name)):
            raise HttpError(400, f"No such container: {name}")  # a client takes 404 to mean the image
        if found["Id"] not in self._owned.containers:
            self._reasons.append(ApprovalReason(NOT_ITS_OWN, f"{how} {name_of(found)}"))
        return str(found["Id"])

    def _judge_binds(self, reach: Reach) -> list[ApprovalReason]:
        return [reason for bind in dict.fromkeys(reach.binds) if (reason := judge_bind(bind, self._rules))]

    async def _weigh_mounts(self, reach: Reach) -> None:
        _limit_mounts(len(reach.binds) + len(reach.volumes))
        has_binds = bool(reach.binds)
        self._reasons += self._judge_binds(reach)
        for name, is_read_only in dict.fromkeys(reach.volumes):
            if not (volume := await self._engine.volume(name)):
                self._new_volumes.add(name)
                continue
            self._new_volumes.discard(name)
            behind = Reach()
            behind.add_volume_driver(volume.get("Driver", ""), volume.get("Options") or {}, is_read_only)
            has_binds |= bool(behind.binds)
            for rule, detail in (*behind.reasons, *self._judge_binds(behind)):
                self._reasons.append(ApprovalReason(rule, f"the volume {name} {detail}"))
        if has_binds and reach.restarts_on_failure:
            self._reasons.append(
                ApprovalReason(PAST_THE_POLICY, "restarts by itself, with its mounts unjudged")
            )

    # Volumes.

    async def _note_volumes(self, _: Json) -> None:
        for name in self._new_volumes:
            await self._owned.add_volume(name)

    async def _create_volume(self) -> None:
        body, reach = self._body, Reach()
        self._subject = name = body.text("Name")
        reach.add_volume_driver(body.text("Driver"), body.mapping("DriverOpts"))
        self._reasons += (*reach.reasons, *unknown_settings(body, _VOLUME))
        await self._weigh_mounts(reach)
        self._label()
        # For a name that is taken, the engine reports success too.
        is_new = not name or not await self._engine.volume(name)
        self.on_success = (
            (lambda answer: self._owned.add_volume(answer.get("Name", name))) if is_new else None
        )

    async def _remove_volume(self) -> None:
        if not (volume := await self._engine.volume(self._target)):
            raise HttpError(204 if self.call.is_on("force") else 404, f"get {self._target}: no such volume")
        if not self._owned.has_volume(volume):
            self._reasons.append(ApprovalReason(NOT_ITS_OWN))

        async def note(_: Json) -> None:
            self._owned.volumes.pop(self._target, None)

        self.on_success = note

    # Networks.

    async def _weigh_networks(self, reach: Reach) -> None:
        if len(names := dict.fromkeys(reach.networks)) > MAX_NETWORKS:
            raise malformed(f"it has over {MAX_NETWORKS:,} networks")
        for name in names:
            await self._weigh_network(name)

    async def _weigh_network(self, name: str) -> None:
        if name == "none":
            return
        if ":" in name:  # a mode, such as container:NAME
            self._reasons.append(setting("NetworkMode", name))
            return
        # An id, or the start of one, can stand for the host's network.
        found = {} if name in ("default", "bridge", "host") else await self._engine.network(name) or {}
        driver, name = found.get("Driver", "bridge"), found.get("Name", name)
        if "host" in (name, driver):
            self._reasons.append(ApprovalReason(PAST_THE_POLICY, "uses the host's network"))
        elif driver not in ("bridge", "overlay", "null"):
            self._reasons.append(ApprovalReason(PAST_THE_POLICY, f"joins the {driver} network {name}"))
        elif driver != "null" and self._rules.policy.limits_network:
            self._reasons.append(ApprovalReason(LIMITED_NETWORK, f"joins the network {name}"))

    async def _create_network(self) -> None:
        body = self._body
        self._subject = body.text("Name")
        self._reasons += unknown_settings(body, _NETWORK)
        if body.text("Driver") not in ("", "bridge"):
            self._reasons.append(setting("Driver", body["Driver"]))
        # A subnet of its choosing becomes a route on the host.
        addresses = body.struct("IPAM")
        if addresses.text("Driver") not in ("", "default") or addresses.set_beyond(frozenset({"driver"})):
            self._reasons.append(setting("IPAM", body["IPAM"]))
        self._label()

        async def note(answer: Json) -> None:
            if identity := answer.get("Id"):
                self._owned.networks.add(identity)

        self.on_success = note

    async def _look_up_network(self) -> None:
        if not (found := await self._engine.network(self._target)):
            raise HttpError(404, f"network {self._target} not found")
        self._pin(found["Id"])
        self._subject = found["Name"]

    async def _remove_network(self) -> None:
        await self._look_up_network()
        if self._target not in self._owned.networks:
            self._reasons.append(ApprovalReason(NOT_ITS_OWN))

        async def note(_: Json) -> None:
            self._owned.networks.discard(self._target)

        self.on_success = note

    async def _disconnect(self) -> None:
        await self._look_up_network()
        found = await self._find(self._body.text("Container"))
        self._body["Container"], self._particulars = found["Id"], name_of(found)
        if found["Id"] not in self._owned.containers:
            self._reasons.append(ApprovalReason(NOT_ITS_OWN))

    async def _connect(self) -> None:
        await self._disconnect()
        reach = Reach(networks=[self._target])
        reach.add_endpoint(self._body.struct("EndpointConfig"))
        await self._weigh_networks(reach)
