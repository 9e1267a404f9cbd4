"""Checks a container's mounts and networks against the policy, as the disk and the engine stand now."""

from fumehood.base.files import real_path
from fumehood.gateways.docker import values
from fumehood.gateways.docker.access import NAMESPACES, HostAccess
from fumehood.gateways.docker.answers import ContainerInfo
from fumehood.gateways.docker.binds import Bind, judge_bind, overlapping_denies
from fumehood.gateways.docker.documents import JsonValue, Struct, malformed
from fumehood.gateways.docker.reasons import (
    LIMITED_NETWORK,
    NOT_OWNED,
    PAST_THE_POLICY,
    ApprovalReason,
    unsafe_setting,
)
from fumehood.gateways.docker.review import RequestReview
from fumehood.gateways.http import HttpError
from fumehood.policy.rules import Rules

MAX_MOUNTS = MAX_NETWORKS = 1000


def _limit_mounts(count: int) -> None:
    if count > MAX_MOUNTS:
        raise malformed(f"it has over {MAX_MOUNTS:,} mounts")


def _judge_binds(access: HostAccess, rules: Rules) -> list[ApprovalReason]:
    return [
        reason
        for bind in dict.fromkeys((*access.binds, *access.files))
        if (reason := judge_bind(bind, rules))
    ]


def leave_id_file_to_the_client(host: Struct, rules: Rules) -> None:
    """Docker's client writes it by itself. Podman would write the host's file of that name too."""
    path = host.text("ContainerIDFile")
    is_elsewhere = rules.view.host_path(path) != path if path.startswith("/") else bool(path)
    if is_elsewhere and ".." not in path.split("/"):
        host["ContainerIDFile"] = ""


async def check_mounts(review: RequestReview, access: HostAccess) -> None:
    _limit_mounts(len(access.binds) + len(access.volumes))
    has_binds = bool(access.binds)
    review.reasons += _judge_binds(access, review.rules)
    for name, is_read_only in dict.fromkeys(access.volumes):
        if not (volume := await review.engine.volume(name)):
            review.new_volumes.add(name)
            continue
        review.new_volumes.discard(name)
        backing = HostAccess()
        backing.add_volume_driver(volume.driver, volume.options, is_read_only)
        has_binds |= bool(backing.binds)
        for rule, detail in (*backing.reasons, *_judge_binds(backing, review.rules)):
            review.add_reason(rule, f"the volume {name} {detail}")
    if has_binds and access.restarts_on_failure:
        review.add_reason(PAST_THE_POLICY, "restarts by itself, with its mounts unjudged")


async def check_hidden_mounts(review: RequestReview, container: ContainerInfo) -> None:
    """For a container that the session did not make: a copy out of it could read a hidden path."""
    access = HostAccess()
    for mount in container.mounts():
        if isinstance(mount, Bind):
            access.binds.append(mount)
        elif volume := await review.engine.volume(mount.name):
            access.add_volume_driver(volume.driver, volume.options)
    for bind in access.binds:
        if (source := real_path(bind.source)) is None:
            review.add_reason(PAST_THE_POLICY, f"it mounts {bind.source}, whose links cannot be followed")
        elif rule := next(overlapping_denies(source, review.rules, is_written=False), None):
            review.add_reason(rule.name, f"it mounts {source}, over a hidden path")


async def check_sharing(review: RequestReview, host: Struct, access: HostAccess) -> None:
    """Namespaces and volumes taken from other containers. Their names in `host` become ids."""
    for field in NAMESPACES:
        kind, colon, name = host.text(field).partition(":")
        if kind == "container" and colon:
            host[field] = f"container:{await _shared_container_id(review, name, f'shares the {field} of')}"
    by_id: list[JsonValue] = []
    sources = host.texts("VolumesFrom")
    for spelling in sources:
        _limit_mounts(max(len(sources), len(access.binds) + len(access.volumes)))
        name, colon, mode = spelling.partition(":")
        container_id = await _shared_container_id(review, name, "mounts the volumes of")
        by_id.append(container_id + colon + mode)
        if own := review.owned.containers.get(container_id):
            access.binds += own.access.binds
            access.volumes += own.access.volumes
    if by_id:
        host["VolumesFrom"] = by_id


async def _shared_container_id(review: RequestReview, name: str, how: str) -> str:
    if not (container := await review.engine.container(name)):
        raise HttpError(400, f"No such container: {name}")  # a client takes 404 to mean the image
    if container.id not in review.owned.containers:
        review.add_reason(NOT_OWNED, f"{how} {container.name}")
    return container.id


async def check_networks(review: RequestReview, access: HostAccess) -> None:
    if len(names := dict.fromkeys(access.networks)) > MAX_NETWORKS:
        raise malformed(f"it has over {MAX_NETWORKS:,} networks")
    for name in names:
        await _check_network(review, name)


async def _check_network(review: RequestReview, name: str) -> None:
    if name == "none":
        return
    if not values.NAME.fullmatch(name):  # a mode, such as container:NAME, or a list
        review.reasons.append(unsafe_setting("NetworkMode", name))
        return
    driver = "bridge"
    # An id, or the start of one, can stand for the host's network.
    if name not in ("default", "bridge", "host") and (network := await review.engine.network(name)):
        driver, name = network.driver, network.name_or(name)
    if "host" in (name, driver):
        review.add_reason(PAST_THE_POLICY, "uses the host's network")
    elif driver not in ("bridge", "overlay", "null"):
        review.add_reason(PAST_THE_POLICY, f"joins the {driver} network {name}")
    elif driver != "null" and review.rules.policy.limits_network:
        review.add_reason(LIMITED_NETWORK, f"joins the network {name}")
