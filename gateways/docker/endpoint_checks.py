"""Finds the reasons to ask about a call, with one check for each kind of endpoint in `routes`.

A check also replaces the names in the call with the ids that it judged.
"""

from collections.abc import Awaitable, Callable

from fumehood.base.text import command_line
from fumehood.gateways.docker import values
from fumehood.gateways.docker.access import HostAccess
from fumehood.gateways.docker.access_checks import (
    check_hidden_mounts,
    check_mounts,
    check_networks,
    check_sharing,
    leave_id_file_to_the_client,
)
from fumehood.gateways.docker.answers import ContainerInfo
from fumehood.gateways.docker.documents import JsonObject, field_names
from fumehood.gateways.docker.owned_resources import OwnedContainer, OwnedExec
from fumehood.gateways.docker.reasons import (
    LIMITED_NETWORK,
    NOT_OWNED,
    OPAQUE_TUNNEL,
    UNKNOWN_ENDPOINT,
    ApprovalReason,
    unknown_settings,
    unsafe_setting,
)
from fumehood.gateways.docker.review import MAX_SHOWN, RequestReview
from fumehood.gateways.docker.routes import Kind
from fumehood.gateways.docker.values import unless_fits
from fumehood.gateways.http import HttpError

LABEL = "fumehood.session"

_EXEC_FIELDS = field_names("""
    User Tty ConsoleSize AttachStdin AttachStderr AttachStdout Detach DetachKeys Env WorkingDir Cmd Container
""")
_VOLUME_FIELDS = field_names("Name Driver DriverOpts Labels")
_NETWORK_FIELDS = field_names(
    "Name CheckDuplicate Driver Scope EnableIPv4 EnableIPv6 IPAM Internal Attachable Labels"
)
_BUILD_PARAMETERS = field_names("""
    t dockerfile q nocache cachefrom pull rm forcerm memory memswap cpushares cpusetcpus cpusetmems cpuperiod
    cpuquota buildargs shmsize squash labels networkmode platform target version buildid session ulimits
    extrahosts remote outputs
""")
_BUILD_FORMS = {
    "t": values.IMAGE,
    "dockerfile": values.DOCKERFILE,
    "remote": values.BUILD_CONTEXT,
    "outputs": values.BUILD_OUTPUTS,
}


async def judge(review: RequestReview) -> list[ApprovalReason]:
    """The reasons that are not approved yet. May be repeated: the disk can change while a person thinks."""
    review.reasons = []
    await CHECKS[review.route.kind](review)
    return [reason for reason in dict.fromkeys(review.reasons) if reason not in review.approved]


def _add_label(review: RequestReview) -> None:
    review.body["Labels"] = {**review.body.mapping("Labels"), LABEL: review.session}


def _show_query(review: RequestReview) -> None:
    given = [(name, value) for name, value in review.call.query if value not in ("", "{}")]
    review.arguments = " ".join(f"{name}={value}" for name, value in given)


def _check_parameters(review: RequestReview, forms: dict[str, values.Form]) -> None:
    for name, form in forms.items():
        review.reasons += unless_fits(form, name, *review.call.values(name))


def _check_images(review: RequestReview, names: list[str]) -> None:
    """Each with the call's tag, since the engine joins the two. It may take any of several."""
    tags = review.call.values("tag")
    review.reasons += unless_fits(
        values.IMAGE, "an image", *names, *(f"{a}:{b}" for a in names for b in tags if a)
    )


# Calls for which it does not matter what the session owns.


async def _free(review: RequestReview) -> None:
    if review.call.path.startswith(("/containers/", "/exec/")):
        own = review.owned.containers.get(review.target) or review.owned.execs.get(review.target)
        review.subject = own.name if own else review.subject


async def _fetch(review: RequestReview) -> None:
    if review.rules.policy.limits_network:
        review.add_reason(LIMITED_NETWORK, "the engine would use the network for it")


async def _push(review: RequestReview) -> None:
    _check_images(review, [review.target, *review.call.values("destination")])
    await _fetch(review)


async def _shared(review: RequestReview) -> None:
    _show_query(review)
    review.add_reason(NOT_OWNED)


async def _tunnel(review: RequestReview) -> None:
    if not review.rules.policy.allow_buildkit:
        review.add_reason(OPAQUE_TUNNEL, "a tunnel that cannot be judged")


async def _unknown(review: RequestReview) -> None:
    review.subject = f"{review.call.method} {review.call.path}"
    _show_query(review)
    review.add_reason(UNKNOWN_ENDPOINT)


async def _pull(review: RequestReview) -> None:
    image, tag = review.call.value("fromImage"), review.call.value("tag")
    separator = "@" if ":" in tag else ":"
    review.subject = image + separator + tag if image and tag else image or review.call.value("fromSrc")
    _check_images(review, [*review.call.values("fromImage"), *review.call.values("repo")])
    _check_parameters(review, {"fromSrc": values.IMPORT_SOURCE})
    if not image:
        review.route = review.route._replace(verb="import")
    if image or review.call.values("fromSrc") != ["-"]:
        await _fetch(review)


async def _build(review: RequestReview) -> None:
    review.subject = review.call.value("t")
    _check_parameters(review, _BUILD_FORMS)
    await _fetch(review)
    for name, value in review.call.query:
        is_default = value in ("", "null", "[]") or (name, value) == ("isolation", "default")
        if name not in _BUILD_PARAMETERS and not is_default:
            review.reasons.append(unsafe_setting(name, value))
    modes = [mode for mode in review.call.values("networkmode") if mode not in ("", "default")]
    await check_networks(review, HostAccess(networks=modes))


# Containers.


async def _find_container(review: RequestReview, name: str) -> ContainerInfo:
    if not (container := await review.engine.container(name)):
        raise HttpError(404, f"No such container: {name}")
    return container


async def _resolve_container(review: RequestReview) -> ContainerInfo:
    container = await _find_container(review, review.target)
    review.address_by_id(container.id)
    review.subject = container.name
    return container


async def _check_owned(review: RequestReview) -> OwnedContainer | None:
    await _resolve_container(review)
    if not (own := review.owned.containers.get(review.target)):
        review.add_reason(NOT_OWNED)
    return own


async def _check_owned_and_mounts(review: RequestReview) -> OwnedContainer | None:
    """The engine follows a mount's source anew each time it mounts it."""
    if own := await _check_owned(review):
        review.approved = own.approved
        await check_mounts(review, own.access)
    return own


async def _create(review: RequestReview) -> None:
    body, access = review.body, HostAccess()
    review.subject = image = body.text("Image")
    review.arguments = f"as {name}" if (name := review.call.value("name")) else ""
    leave_id_file_to_the_client(body.struct("HostConfig"), review.rules)
    access.add_container(body)
    review.reasons += access.reasons
    for host in (body.struct("HostConfig"), body):
        await check_sharing(review, host, access)
    await check_mounts(review, access)
    await check_networks(review, access)
    _add_label(review)

    async def record(answer: JsonObject) -> None:
        if new_id := str(answer.get("Id") or ""):
            container = OwnedContainer(
                new_id, name or new_id[:12], image[:MAX_SHOWN], access, review.approved
            )
            await review.owned.add_container(container, review.peer)
            for volume in review.new_volumes:
                await review.owned.add_volume(volume)

    review.on_success = record


async def _start(review: RequestReview) -> None:
    """The engine looks a network's name up anew at each start."""
    if own := await _check_owned_and_mounts(review):
        await check_networks(review, own.access)


async def _rename(review: RequestReview) -> None:
    own = await _check_owned(review)
    review.arguments = name = review.call.value("name")

    async def record(_: JsonObject) -> None:
        if own:
            own.name = name.removeprefix("/")

    review.on_success = record


async def _copy_in(review: RequestReview) -> None:
    review.arguments = review.call.value("path")
    await _check_owned_and_mounts(review)


async def _copy_out(review: RequestReview) -> None:
    container = await _resolve_container(review)
    if review.target in review.owned.containers:
        await _check_owned_and_mounts(review)
    else:
        review.arguments = review.call.value("path")
        await check_hidden_mounts(review, container)


async def _remove(review: RequestReview) -> None:
    await _check_owned(review)
    if not review.call.is_on("link"):
        review.on_success = lambda _: review.owned.drop_container(review.target, "removed", review.peer)


async def _attach(review: RequestReview) -> None:
    await (_check_owned(review) if review.call.is_on("stdin") else _resolve_container(review))


async def _update(review: RequestReview) -> None:
    own = await _check_owned(review)
    access = HostAccess(binds=[*own.access.binds], volumes=[*own.access.volumes]) if own else HostAccess()
    review.approved |= own.approved if own else set()
    access.add_host_config(review.body)
    review.reasons += access.reasons
    await check_mounts(review, access)


async def _commit(review: RequestReview) -> None:
    container = await _find_container(review, review.call.value("container"))
    review.subject = container.name
    _check_images(review, review.call.values("repo"))
    others = [(name, value) for name, value in review.call.query if name.lower() != "container"]
    review.call.query = [("container", container.id), *others]
    if container.id not in review.owned.containers:
        review.add_reason(NOT_OWNED)


async def _exec(review: RequestReview) -> None:
    await _check_owned(review)
    review.arguments = command_line(argv := review.body.texts("Cmd"))
    review.reasons += unknown_settings(review.body, _EXEC_FIELDS)

    async def record(answer: JsonObject) -> None:
        review.owned.execs[str(answer.get("Id"))] = OwnedExec(review.target, review.subject, argv)

    review.on_success = record


async def _use_exec(review: RequestReview) -> None:
    if own := review.owned.execs.get(review.target):
        review.subject = own.name
    else:
        review.add_reason(NOT_OWNED)


# Volumes.


async def _create_volume(review: RequestReview) -> None:
    body, access = review.body, HostAccess()
    review.subject = name = body.text("Name")
    access.add_volume_driver(body.text("Driver"), body.mapping("DriverOpts"))
    review.reasons += (*access.reasons, *unknown_settings(body, _VOLUME_FIELDS))
    await check_mounts(review, access)
    _add_label(review)

    async def record(answer: JsonObject) -> None:
        await review.owned.add_volume(str(answer.get("Name", name)))

    # For a name that is taken, the engine reports success too.
    is_new = not name or not await review.engine.volume(name)
    review.on_success = record if is_new else None


async def _remove_volume(review: RequestReview) -> None:
    if not (volume := await review.engine.volume(review.target)):
        raise HttpError(204 if review.call.is_on("force") else 404, f"get {review.target}: no such volume")
    if not review.owned.has_volume(volume):
        review.add_reason(NOT_OWNED)

    async def record(_: JsonObject) -> None:
        review.owned.volumes.pop(review.target, None)

    review.on_success = record


# Networks.


async def _resolve_network(review: RequestReview) -> None:
    if not (network := await review.engine.network(review.target)):
        raise HttpError(404, f"network {review.target} not found")
    review.address_by_id(network.id)
    review.subject = network.name


async def _create_network(review: RequestReview) -> None:
    body = review.body
    review.subject = body.text("Name")
    review.reasons += unknown_settings(body, _NETWORK_FIELDS)
    if body.text("Driver") not in ("", "bridge"):
        review.reasons.append(unsafe_setting("Driver", body["Driver"]))
    # A subnet of its choosing becomes a route on the host.
    addresses = body.struct("IPAM")
    if addresses.text("Driver") not in ("", "default") or addresses.nonzero_except(frozenset({"driver"})):
        review.reasons.append(unsafe_setting("IPAM", body["IPAM"]))
    _add_label(review)

    async def record(answer: JsonObject) -> None:
        if new_id := answer.get("Id"):
            review.owned.networks.add(str(new_id))

    review.on_success = record


async def _remove_network(review: RequestReview) -> None:
    await _resolve_network(review)
    if review.target not in review.owned.networks:
        review.add_reason(NOT_OWNED)

    async def record(_: JsonObject) -> None:
        review.owned.networks.discard(review.target)

    review.on_success = record


async def _check_network_member(review: RequestReview) -> None:
    await _resolve_network(review)
    container = await _find_container(review, review.body.text("Container"))
    review.body["Container"], review.arguments = container.id, container.name
    if container.id not in review.owned.containers:
        review.add_reason(NOT_OWNED)


async def _connect(review: RequestReview) -> None:
    await _check_network_member(review)
    access = HostAccess(networks=[review.target])
    access.add_endpoint(review.body.struct("EndpointConfig"))
    await check_networks(review, access)


CHECKS: dict[Kind, Callable[[RequestReview], Awaitable[object]]] = {
    "free": _free,
    "fetch": _fetch,
    "push": _push,
    "shared": _shared,
    "tunnel": _tunnel,
    "unknown": _unknown,
    "pull": _pull,
    "build": _build,
    "create": _create,
    "control": _check_owned,
    "start": _start,
    "rename": _rename,
    "copy_in": _copy_in,
    "copy_out": _copy_out,
    "remove": _remove,
    "attach": _attach,
    "update": _update,
    "commit": _commit,
    "exec": _exec,
    "use_exec": _use_exec,
    "create_volume": _create_volume,
    "remove_volume": _remove_volume,
    "create_network": _create_network,
    "remove_network": _remove_network,
    "disconnect": _check_network_member,
    "connect": _connect,
}
