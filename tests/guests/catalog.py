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
    architecture: str = "amd64"
    programs: str | None = None  # a set in programs.py, which lies over this machine's own


GUESTS = {
    "6.1": Guest("6.1", headers=True),
    "6.12-systemd": Guest("6.12", systemd=True),
    "6.12-no-bpf": Guest("6.12", lsms=UBUNTU_LSMS),
    "6.18": Guest("6.18", suite="trixie-backports"),
    "7.x": Guest("7", suite="trixie-backports"),
    "ubuntu-like": Guest("6.12", lsms=UBUNTU_LSMS, programs="ubuntu-like"),
    "6.1-arm64": Guest("6.1", architecture="arm64", programs="arm64"),
    "6.12-arm64": Guest("6.12", architecture="arm64", programs="arm64"),
    "6.12-arm64-systemd": Guest("6.12", systemd=True, architecture="arm64", programs="arm64"),
    "any": Guest(None, lsms=f"{UBUNTU_LSMS},bpf"),
}
