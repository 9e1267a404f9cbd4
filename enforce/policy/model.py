"""The policy in force, with every path resolved."""

from typing import NamedTuple

from fumehood.base.text import Json


class Request(NamedTuple):
    """Rules as the user spelt them."""

    roots: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    allow_sockets: tuple[str, ...] = ()
    deny_sockets: tuple[str, ...] = ()
    deny_exec: tuple[str, ...] = ()
    only_exec: tuple[str, ...] = ()
    timeout: float | None = None


class Policy(NamedTuple):
    roots: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    allow_sockets: tuple[str, ...] = ()
    deny_sockets: tuple[str, ...] = ()
    deny_exec: tuple[str, ...] = ()
    only_exec: tuple[str, ...] = ()
    timeout: float | None = None

    # What the default policy means on this host.
    git_folders: tuple[str, ...] = ()
    shared_memory: tuple[str, ...] = ()
    service_sockets: tuple[str, ...] = ()
    engine_sockets: tuple[str, ...] = ()
    kernel_folders: tuple[str, ...] = ()
    installation: tuple[str, ...] = ()
    records: tuple[str, ...] = ()
    scratch: str | None = None
    home: str = "/"

    def to_json(self) -> Json:
        """Users' rules go under their policy keys."""
        return {
            "files": {"roots": self.roots, "allow_write": self.allow_write},
            "sockets": {"allow": self.allow_sockets, "deny": self.deny_sockets},
            "exec": {"deny": self.deny_exec, "only": self.only_exec},
            "limits": {"timeout": self.timeout},
            "defaults": {name: getattr(self, name) for name in self._fields if name not in Request._fields},
        }


class Scratch(NamedTuple):
    """The layout of the folder that each session has for its lifetime."""

    folder: str

    @property
    def temporary(self) -> str:
        return f"{self.folder}/tmp"

    @property
    def decoy_file(self) -> str:
        return f"{self.folder}/decoy-file"

    @property
    def decoy_program(self) -> str:
        return f"{self.folder}/decoy-program"

    @property
    def decoy_socket(self) -> str:
        return f"{self.folder}/decoy-engine/socket"

    @property
    def masks(self) -> str:
        return f"{self.folder}/masks"
