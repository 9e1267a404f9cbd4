"""Reads from a container's settings what it would get of the host. An unknown field is a reason to ask."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fumehood.gateways.docker import values
from fumehood.gateways.docker.binds import Bind
from fumehood.gateways.docker.documents import JsonObject, Struct, field_names
from fumehood.gateways.docker.reasons import PAST_THE_POLICY, ApprovalReason, unknown_settings, unsafe_setting
from fumehood.gateways.docker.values import unless_fits

NAMESPACES = ("NetworkMode", "PidMode", "IpcMode")  # those that can be another container's

_CONFIG = field_names("""
    Hostname Domainname User AttachStdin AttachStdout AttachStderr ExposedPorts Tty OpenStdin StdinOnce Env
    Cmd Healthcheck ArgsEscaped Image Volumes WorkingDir Entrypoint NetworkDisabled MacAddress OnBuild Labels
    StopSignal StopTimeout Shell HostConfig NetworkingConfig Name
""")
_HARMLESS = field_names("""
    AutoRemove CapDrop ConsoleSize Dns DnsOptions DnsSearch ExtraHosts Init Links
    PortBindings PublishAllPorts ReadonlyRootfs ShmSize Ulimits PidsLimit NanoCpus CpuShares CpuPeriod
    CpuQuota CpusetCpus CpusetMems CpuCount CpuPercent Memory MemoryReservation MemorySwap MemorySwappiness
    KernelMemory KernelMemoryTCP BlkioWeight BlkioWeightDevice BlkioDeviceReadBps BlkioDeviceWriteBps
    BlkioDeviceReadIOps BlkioDeviceWriteIOps IOMaximumIOps IOMaximumBandwidth
""")
_SAFE_VALUES = {
    "PidMode": (),
    "UTSMode": (),
    "UsernsMode": (),
    "IpcMode": ("none", "private", "shareable"),
    "CgroupnsMode": ("private",),
    "Runtime": ("runc",),
    "Isolation": ("default",),
    "VolumeDriver": ("local",),
}
_JUDGED = field_names("""
    Binds Mounts VolumesFrom NetworkMode Privileged SecurityOpt MaskedPaths ReadonlyPaths LogConfig
    RestartPolicy Sysctls OomScoreAdj ContainerIDFile GroupAdd Tmpfs
""") | {name.lower() for name in _SAFE_VALUES}
_MOUNT = field_names(
    "Type Source Target ReadOnly Consistency BindOptions VolumeOptions TmpfsOptions ImageOptions"
)
_BIND_OPTIONS = field_names(
    "Propagation NonRecursive CreateMountpoint ReadOnlyNonRecursive ReadOnlyForceRecursive"
)
_NO_NEW_PRIVILEGES = ("no-new-privileges", "no-new-privileges:true", "no-new-privileges=true")
_LOCAL_LOGS = ("", "json-file", "local", "none")


class Volume(NamedTuple):
    name: str
    is_read_only: bool = False


@dataclass
class HostAccess:
    """`reasons` follow from the request alone. `access_checks` judges the rest."""

    reasons: list[ApprovalReason] = field(default_factory=list)
    binds: list[Bind] = field(default_factory=list)
    files: list[Bind] = field(default_factory=list)  # those that Podman itself writes for the container
    volumes: list[Volume] = field(default_factory=list)
    networks: list[str] = field(default_factory=list)
    restarts_on_failure: bool = False

    def add_container(self, body: Struct) -> None:
        host = body.struct("HostConfig")
        self.add_host_config(host)
        # Older engines also take the host's settings from the top level.
        self.add_host_config(body, besides=_CONFIG)
        self.reasons += unless_fits(values.IMAGE, "Image", body.text("Image"))
        self.reasons += unless_fits(values.VARIABLE, "Env", *body.texts("Env"))
        # Podman reads each as it does a bind.
        for spelling in body.mapping("Volumes"):
            self._add_bind(spelling)
        modes = (host.text("NetworkMode") or "default", body.text("NetworkMode"))
        self.networks += [mode for mode in modes if mode and not mode.startswith("container:")]
        for name, endpoint in body.struct("NetworkingConfig").mapping("EndpointsConfig").items():
            if name not in modes:
                self.networks.append(name or "default")
            self.add_endpoint(Struct(endpoint))

    def add_endpoint(self, endpoint: Struct) -> None:
        if network := endpoint.text("NetworkID"):
            self.networks.append(network)

    def add_host_config(self, host: Struct, besides: frozenset[str] = frozenset()) -> None:
        self.reasons += unknown_settings(host, _HARMLESS | _JUDGED | besides)
        self.reasons += _privileges(host)
        restart = host.struct("RestartPolicy").text("Name")
        if restart == "on-failure":
            self.restarts_on_failure = True
        elif restart not in ("", "no"):
            self.reasons.append(ApprovalReason(PAST_THE_POLICY, f"restarts {restart}, even after a reboot"))
        for spelling in host.texts("Binds"):
            self._add_bind(spelling)
        for mount in host.structs("Mounts"):
            self._add_mount(mount)
        for path, options in host.mapping("Tmpfs").items():
            self.reasons += unless_fits(values.CONTAINER_PATH, "Tmpfs", path)
            self.reasons += unless_fits(values.TMPFS_OPTIONS, "a tmpfs's options", str(options or ""))
        self.reasons += unless_fits(values.GROUP, "GroupAdd", *host.texts("GroupAdd"))
        logging = host.struct("LogConfig").mapping("Config")
        self.reasons += unless_fits(values.LOG_OPTION, "a log option", *logging.keys() - {"path"})
        files = {"ContainerIDFile": host.text("ContainerIDFile"), "its log": logging.get("path")}
        self.files += (Bind(str(file), use=f"writes {name} to") for name, file in files.items() if file)

    def _add_bind(self, spelling: str) -> None:
        source, *rest = spelling.split(":")
        if not rest:
            return  # an anonymous volume
        options = set((listed := ",".join(rest[1:])).split(","))
        # z relabels the source, and U changes its owner.
        is_read_only = "ro" in options and options.isdisjoint(("rw", "z", "Z", "U"))
        is_plain = values.BIND_OPTIONS.fullmatch(listed) and (
            "O" not in options or values.OVERLAY_SOURCE.fullmatch(source)
        )
        if not is_plain:
            self.reasons.append(unsafe_setting("Binds", spelling))
        if not values.NAME.fullmatch(source):
            self.binds.append(Bind(source, is_read_only))
        else:
            self.volumes.append(Volume(source, is_read_only))

    def _add_mount(self, mount: Struct) -> None:
        kind, source, is_read_only = mount.text("Type"), mount.text("Source"), mount.flag("ReadOnly")
        self.reasons += unknown_settings(mount, _MOUNT)
        self.reasons += unless_fits(values.MOUNT_FIELD, "a mount's Target", mount.text("Target"))
        self.reasons += unless_fits(values.WORD, "Consistency", mount.text("Consistency"))
        if source:
            # Podman makes a folder of any that is a path.
            sources = {"bind": values.MOUNT_FIELD, "volume": values.NAME, "image": values.IMAGE}
            self.reasons += unless_fits(sources.get(kind, values.WORD), "a mount's Source", source)
        if kind == "bind":
            options = mount.struct("BindOptions")
            self.reasons += unknown_settings(options, _BIND_OPTIONS)
            self.reasons += unless_fits(values.PROPAGATION, "Propagation", options.text("Propagation"))
            self.binds.append(Bind(source, is_read_only and not options.flag("ReadOnlyNonRecursive")))
        elif kind == "volume":
            driver = mount.struct("VolumeOptions").struct("DriverConfig")
            self.add_volume_driver(driver.text("Name"), driver.mapping("Options"), is_read_only)
            if values.NAME.fullmatch(source):
                self.volumes.append(Volume(source, is_read_only))
        elif kind not in ("tmpfs", "image"):
            self.reasons.append(unsafe_setting("a mount's Type", kind))

    def add_volume_driver(self, driver: str, options: JsonObject, is_read_only: bool = False) -> None:
        """The local driver hands its options to mount(2), so a volume can be any mount at all."""
        kind, device, listed = (str(options.get(name, "")) for name in ("type", "device", "o"))
        flags, is_tmpfs = set(listed.split(",")), kind == "tmpfs" and values.TMPFS_DEVICE.fullmatch(device)
        if driver not in ("", "local"):
            self.reasons.append(ApprovalReason(PAST_THE_POLICY, f"uses the volume driver {driver}"))
        elif options.keys() <= {"size"}:
            return
        elif (
            flags & {"bind", "rbind"}
            and flags <= {"bind", "rbind", "ro", "rw"}
            and values.WORD.fullmatch(kind)
        ):
            self.binds.append(Bind(device, is_read_only))
        elif not (is_tmpfs and values.TMPFS_OPTIONS.fullmatch(listed)):
            # Not `o`, which may hold a password.
            mount = f"{options.get('device')} of type {options.get('type')}"
            self.reasons.append(ApprovalReason(PAST_THE_POLICY, f"mounts {mount} as a volume"))


def _privileges(host: Struct) -> Iterator[ApprovalReason]:
    if host.flag("Privileged"):
        yield ApprovalReason(PAST_THE_POLICY, "is privileged")
    for name, safe in _SAFE_VALUES.items():
        value = host.text(name)
        if value and value not in safe and not (name in NAMESPACES and value.startswith("container:")):
            yield unsafe_setting(name, value)
    for option in host.texts("SecurityOpt"):
        if option not in _NO_NEW_PRIVILEGES:
            yield unsafe_setting(
                "SecurityOpt", "seccomp=(a profile)" if option.startswith("seccomp={") else option
            )
    for name in ("MaskedPaths", "ReadonlyPaths"):
        if host[name] is not None:  # an empty list lifts the defaults
            yield unsafe_setting(name, host[name])
    if (driver := host.struct("LogConfig").text("Type")) not in _LOCAL_LOGS:
        yield ApprovalReason(PAST_THE_POLICY, f"uses the log driver {driver}")
    for name in host.mapping("Sysctls"):
        if not name.startswith("net."):
            yield unsafe_setting("Sysctls", name)
    if (score := host["OomScoreAdj"]) and not (isinstance(score, int) and score > 0):
        yield unsafe_setting("OomScoreAdj", score)
