"""The guests, by name."""

from dataclasses import dataclass

UBUNTU_LSMS = "landlock,lockdown,yama,integrity,apparmor"


@dataclass(frozen=True)
class Guest:
    series: str | None  # None: the newest that apt offers
    lsms: str | None = None  # None: the kernel's default
    systemd: bool = False
    headers: bool = False  # for BCC, which compiles against them


GUESTS = {
    "6.1": Guest("6.1", headers=True),
    "6.12-systemd": Guest("6.12", systemd=True),
    "6.12-no-bpf": Guest("6.12", lsms=UBUNTU_LSMS),
    "any": Guest(None, lsms=f"{UBUNTU_LSMS},bpf"),
}
