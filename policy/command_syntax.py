"""What is known of how common programs read their arguments. Of any other, nothing is assumed."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Syntax(NamedTuple):
    valued: frozenset[str] = frozenset()  # options that take the next word
    switches: frozenset[str] = frozenset()  # options that never do
    synonyms: Mapping[str, str] = MappingProxyType({})  # of options and subcommands
    has_subcommands: bool = True  # if not, a rule's operands may stand anywhere
    clusters: bool = True  # -rf is -r -f
    abbreviates: bool = False  # --recur is --recursive


def _syntax(valued: str = "", switches: str = "", synonyms: str = "", **traits: bool) -> Syntax:
    """`synonyms` holds groups such as `--force=-f`, each led by the spelling that stands for all."""
    groups = [group.split("=") for group in synonyms.split()]
    meanings = {word: group[0] for group in groups for word in group}
    return Syntax(frozenset(valued.split()), frozenset(switches.split()), meanings, **traits)


UNKNOWN = Syntax()
_FILE_TOOL = _syntax(synonyms="--recursive=-R", has_subcommands=False, abbreviates=True)
_TERRAFORM = _syntax(switches="-help -version", clusters=False)
_DOCKER = _syntax(
    "-H --host -c --context --config -l --log-level --tlscacert --tlscert --tlskey",
    "-D --debug --tls --tlsverify",
    "--host=-H",
)

PROGRAMS: Mapping[str, Syntax] = {
    "git": _syntax(
        "-C -c --git-dir --work-tree --namespace --config-env --attr-source",
        "-p --paginate -P --no-pager --bare --no-replace-objects --no-optional-locks --no-advice "
        "--no-lazy-fetch --literal-pathspecs --glob-pathspecs --noglob-pathspecs --icase-pathspecs "
        "-h --help --version",
        "--force=-f",
        abbreviates=True,
    ),
    "docker": _DOCKER,
    "podman": _syntax("--url --connection --root --runroot --log-level", "--remote"),
    "kubectl": _syntax(
        "-n --namespace --context --cluster --kubeconfig -s --server --user --token --as",
        "--insecure-skip-tls-verify",
        "--namespace=-n --all-namespaces=-A",
    ),
    "helm": _syntax("-n --namespace --kube-context --kubeconfig", "--debug", "--namespace=-n"),
    "gh": _syntax("-R --repo", synonyms="--repo=-R"),
    "npm": _syntax(
        "--prefix -C -w --workspace --registry --loglevel --userconfig --cache",
        "-g --global -s --silent -q --quiet --json --workspaces",
        "--global=-g install=i=add uninstall=un=remove=rm publish=pub=publ=publi=publis run=run-script",
    ),
    "cargo": _syntax(
        "-C -Z --config --color", "-v --verbose -q --quiet --locked --offline --frozen", "--quiet=-q"
    ),
    "pip": _syntax(
        "--python --log --proxy --retries --timeout --cert --cache-dir",
        "-v --verbose -q --quiet --isolated --no-input --no-cache-dir --disable-pip-version-check",
        "--upgrade=-U",
    ),
    "terraform": _TERRAFORM,
    "tofu": _TERRAFORM,
    "go": _syntax("-C", clusters=False),
    "find": _syntax(has_subcommands=False, clusters=False),
    "rm": _syntax(synonyms="--recursive=-r=-R --force=-f", has_subcommands=False, abbreviates=True),
    "chmod": _FILE_TOOL,
    "chown": _FILE_TOOL,
    **dict.fromkeys(("cat", "cp", "curl", "dd", "make", "mv", "wget"), _syntax(has_subcommands=False)),
}


class Launcher(NamedTuple):
    """A program that runs the one that its first operand names."""

    valued: frozenset[str]
    switches: frozenset[str]
    inline: frozenset[str]  # options that bring the code themselves, so that no operand is a program


def _launcher(valued: str = "", switches: str = "", inline: str = "") -> Launcher:
    return Launcher(*(frozenset(each.split()) for each in (valued, switches, inline)))


_SHELL = _launcher("-o -O --rcfile --init-file", "-e -u -x -v -l --login --norc --noprofile", "-c -s")

LAUNCHERS: Mapping[str, Launcher] = {
    "env": _launcher("-u --unset -C --chdir", "-i --ignore-environment -v", "-S --split-string"),
    "node": _launcher("-r --require --import --loader", "--no-warnings", "-e --eval -p --print -c --check"),
    "python": _launcher("-W -X", "-B -E -I -O -P -S -b -q -s -u -v", "-c"),
    "ruby": _launcher("-I -r", "-w", "-e"),
    "perl": _launcher("-I", "-w -T", "-e -E"),
    "busybox": _launcher(),
    "ld.so": _launcher("--library-path --preload --audit --argv0", "--inhibit-cache", "--list --verify"),
    **dict.fromkeys(("sh", "bash", "dash", "zsh"), _SHELL),
}

# Files that are a program under another name, with the words that they stand for.
OTHER_NAMES: Mapping[str, tuple[str, ...]] = {
    "npm-cli.js": ("npm",),
    "npx-cli.js": ("npx",),
    "yarn.js": ("yarn",),
    "yarnpkg": ("yarn",),
    "pnpm.cjs": ("pnpm",),
    "pnpm.js": ("pnpm",),
    "nodejs": ("node",),
    **dict.fromkeys(("ld-linux-x86-64.so.2", "ld-musl-x86_64.so.1"), ("ld.so",)),
    **dict.fromkeys(("ld-linux-aarch64.so.1", "ld-musl-aarch64.so.1"), ("ld.so",)),
    "docker-compose": ("docker", "compose"),
}
