"""The guests, by name."""

from dataclasses import dataclass

UBUNTU_LSMS = "landlock,lockdown,yama,integrity,apparmor"


@dataclass(frozen=True)
class Guest:
    series: str | None  # None: the newest that apt offers
    lsms: str | None = None  # None: the kernel's default
    systemd: bool = False
    headers: bool = False  # for BCC, which compiles against them
    suite: str | None = None  # of Debian, if this machine's own lacks the series


GUESTS = {
    "6.1": Guest("6.1", headers=True),
    "6.12-systemd": Guest("6.12", systemd=True),
    "6.12-no-bpf": Guest("6.12", lsms=UBUNTU_LSMS),
    "6.18": Guest("6.18", suite="trixie-backports"),
    "7.x": Guest("7", suite="trixie-backports"),
    "any": Guest(None, lsms=f"{UBUNTU_LSMS},bpf"),
}
