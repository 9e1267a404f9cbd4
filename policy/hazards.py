"""The places that a hint warns of and a learnt policy does not open unasked. Known by name alone."""

import re
from collections.abc import Callable, Iterable, Mapping

from fumehood.base.paths import ancestors, is_within, lineage, parent
from fumehood.policy.model import Policy

ON_PATH = "programs there run outside the session, through PATH"
_START_UP = "it runs, or is obeyed, outside the session"
_KEYS = "it holds keys or tokens"
_SYSTEM = "it is part of the system"

_IN_HOME = {
    _KEYS: """.ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .pgpass .pki
        .password-store .vault-token .mozilla .terraform.d .config/gcloud .config/gh .config/google-chrome
        .config/chromium .config/containers .local/share/keyrings .cargo/credentials .cargo/credentials.toml
        .codex/auth.json .claude/.credentials.json .cache/huggingface/token""",
    _START_UP: """.bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.d .profile .zshrc
        .zshenv .zprofile .zlogin .zlogout .oh-my-zsh .cshrc .tcshrc .kshrc .inputrc .xprofile .xinitrc
        .xsession .xsessionrc .pam_environment .gitconfig .tmux.conf .vimrc .vim .emacs .emacs.d .gdbinit
        .ipython .vscode .vscode-server .config/autostart .config/systemd .config/environment.d .config/fish
        .config/git .config/nvim .config/direnv .config/tmux .config/pip .config/Code .local/lib
        .local/share/systemd .local/share/applications .local/share/direnv .local/share/nvim
        .local/share/bash-completion .cargo/env .cargo/config .cargo/config.toml .gradle/init.d
        .gradle/init.gradle .gradle/gradle.properties .m2/settings.xml .claude.json .claude/settings.json
        .claude/settings.local.json .claude/hooks .claude/plugins .codex/config.toml""",
    ON_PATH: """bin .local/bin .cargo/bin go/bin .bun/bin .deno/bin .yarn/bin .dotnet/tools .npm-global .nvm
        .pyenv .rbenv .rvm .rustup .volta .asdf .sdkman .nix-profile .local/share/mise .local/share/pnpm
        .local/share/pipx .local/share/uv""",
}
_ON_HOST = {
    _SYSTEM: """/etc /usr /bin /sbin /lib /lib32 /lib64 /boot /proc /sys /nix /snap /var/spool /run/systemd
        /var/lib/docker /var/lib/containers /var/lib/dpkg""",
    "it is a device": "/dev",
}
# Many programs, or many users, keep their files side by side in these.
_SHARED_IN_HOME = (".cache", ".config", ".local/share", ".local/state")
_SHARED = re.compile(r"/[^/]*|/var/[^/]+|/home/[^/]+|/run/user(?:/[^/]+)?")
_PROGRAM_FOLDERS = frozenset({"bin", "sbin", "shims", ".bin"})
# By words in a socket's address, or in the name of the program that connects to it.
_SOCKETS = {
    "a container engine or hypervisor can do anything on the host": (
        r"docker|podman|containerd|buildkit|crio|lxd|incus|libvirt|colima|snapd|qemu|\bqmp\b"
        r"|^(?:nerdctl|ctr|crictl|buildctl|buildah|virsh|lxc|snap)$"
    ),
    "it can run commands outside the session": (
        r"dbus|/bus$|systemd|tmux|screen|zellij|wezterm|kitty|x11-unix|ice-unix|wayland|sway|/i3/|hypr|nvim"
        r"|emacs|vscode|/\.ssh/|ssh[-_]?(?:mux|control)|/\.ansible/|supervisor|watchman|nix/daemon"
        r"|^(?:busctl|systemctl|loginctl|machinectl|xdotool|i3-msg|code|kitten|abduco|dtach)$"
    ),
    "it signs with your keys": (
        r"/agent\.\d+$|ssh[-_.]?a(?:gent|uth)|gpg-agent|gnupg|keyring|/gcr/|1password|^(?:ssh|ssh-add|gpg)$"
    ),
}


class Hazards:
    def __init__(self, policy: Policy, seen: Mapping[str, str], real: Callable[[str], str] = str) -> None:
        """`seen` holds the hazards that the run itself showed. `real` finds where a dotfile's link leads."""
        self._policy = policy
        home = policy.home.rstrip("/")
        self._places = {path: reason for reason, paths in _ON_HOST.items() for path in paths.split()}
        for reason, names in _IN_HOME.items():
            places = [f"{home}/{name}" for name in names.split()]
            self._places |= dict.fromkeys((*places, *map(real, places)), reason)
        self._places |= dict.fromkeys(policy.engine_sockets, next(iter(_SOCKETS)))
        self._places |= seen
        shared = (f"{home}/{name}" for name in _SHARED_IN_HOME)
        self._wide = {
            *_above([*self._places, *policy.roots]),
            *(up for each in shared for up in lineage(each)),
        }

    def of_write(self, path: str) -> tuple[str, str] | None:
        """The outermost hazard that holds `path`, and why it is one."""
        home = self._policy.home
        # A home may lie in a folder of the system's, such as /usr/home.
        steps = [each for each in lineage(path) if not (is_within(path, home) and is_within(home, each))]
        for place in reversed(steps):
            if place in self._places:
                return place, self._places[place]
        return None

    def warning(self, path: str) -> str | None:
        """For a grant of `path`, which may also hold a hazard, as a repository of dotfiles does."""
        if hazard := self.of_write(path):
            return hazard[1]
        inside = (
            f"{place} lies there, and {why}" for place, why in self._places.items() if is_within(place, path)
        )
        return next(inside, None)

    def holds_keys(self, path: str) -> bool:
        return any(self._places.get(each) == _KEYS for each in lineage(path))

    def is_too_wide(self, folder: str) -> bool:
        return folder in self._wide or _SHARED.fullmatch(folder) is not None

    def of_socket(self, address: str, clients: Iterable[str] = ()) -> str | None:
        if address in self._policy.engine_sockets:
            return self._places[address]
        names = (address, *clients)
        return next(
            (why for name in names for why, words in _SOCKETS.items() if re.search(words, name, re.I)), None
        )


def program_folder(path: str) -> str | None:
    """The folder, if any, whose name says that `path` is a program to be found on PATH."""
    return next((each for each in (path, parent(path)) if each.rpartition("/")[2] in _PROGRAM_FOLDERS), None)


def _above(paths: Iterable[str]) -> Iterable[str]:
    return (folder for path in paths for folder in ancestors(path))
