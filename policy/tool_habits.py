"""What is known of how common programs write, by their names and their files' names. Hints rely on it."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

HARMLESS = "no need to allow it"  # begins the hint for what a program does without
_INTERPRETER = r"(?:node(?:js)?|python|(?:ba|da)?sh)[.\d]*"
# These put a new name in place of the old, so a file that is allowed alone is of no use to them.
_REPLACING = frozenset({"install", "ln", "mkfifo", "mknod", "mktemp", "mv", "rsync", "sed"})
_PASSING_NAME = (
    r"[.-](?:lock|lck|pid|sock|new|old|bak|orig|part|partial|journal|wal|shm|sw[a-px])$|~$|^\.?#|^4913$"
    r"|(?:^|[._-])(?i:te?mp)(?:[._\d-]|$)|^\.?tmp\w{6,}$|^XX\w{6}$|^\.goutputstream-|[.-]\d{3,}$|[\da-f]{12}"
    # What mkstemp puts for XXXXXX, unless it happens to look like a word.
    r"|[._-](?![A-Z]?[a-z]+\d{0,2}$|[A-Z]+$)[A-Za-z\d]{6,10}$"
)
_INSTALLED = r"(.+?)/(?:(?:bin|shims)/[^/]+|pyvenv\.cfg|lib(?:64)?/(?:python[\d.]+t?|node_modules)/.+)"
_DATABASE = (".db", ".sqlite", ".sqlite3")
_BRANCH = r"\w[\w./@+-]*"


class Program(NamedTuple):
    """One exec, as it was recorded."""

    exe: str = ""
    argv: Sequence[str] = ()
    cwd: str = "/"

    @property
    def name(self) -> str:
        """As the user knows it: a script or a module goes by its own name, not by its interpreter's."""
        name = posixpath.basename(self.argv[0] if self.argv else self.exe)
        if re.fullmatch(_INTERPRETER, name) and "-c" not in self.argv[1:3]:
            script = next((word for word in self.argv[1:] if not word.startswith("-")), name)
            return script_name(script)
        return name

    @property
    def replaces_files(self) -> bool:
        return self.name in _REPLACING

    @property
    def takes_an_empty_folder(self) -> bool:
        """Whether it goes on if the folder that it is to make is there already."""
        words = set(self.argv[1:])
        if self.name == "mkdir":
            return any(re.fullmatch(r"-[a-z]*p[a-z]*|--parents", word) for word in words)
        if self.name == "git":
            return not words.isdisjoint(("clone", "init", "worktree"))
        return self.name in ("venv", "virtualenv")

    def named_paths(self) -> Iterator[str]:
        """Each argument, taken for a path."""
        folder = self.cwd
        for before, word in zip(self.argv, self.argv[1:], strict=False):
            if (self.name, before) == ("git", "-C"):
                folder = posixpath.join(folder, word)
            elif not word.startswith("-"):
                yield posixpath.join(folder, word)

    def tree_to_remove(self, path: str, real: Callable[[str], str]) -> str | None:
        """The folder above `path`, if any, that it was told to remove whole."""
        is_recursive = any(re.fullmatch(r"-[a-z]*[rR][a-zA-Z]*|--recursive", word) for word in self.argv)
        is_worktree = self.name == "git" and {"worktree", "remove"} <= set(self.argv)
        if not (is_worktree or (self.name == "rm" and is_recursive)):
            return None
        return next((each for each in map(real, self.named_paths()) if path.startswith(f"{each}/")), None)

    def seeks_a_store(self, path: str) -> bool:
        return self.name.startswith("pn") and ("/pnpm-store" in path or bool(does_without(path, self)))

    @property
    def branch_left(self) -> str | None:
        """`git worktree add -b` makes its branch before its folder, and keeps it if that fails."""
        if self.name != "git" or "worktree" not in self.argv:
            return None
        for word, following in zip(self.argv, (*self.argv[1:], ""), strict=True):
            if option := re.fullmatch(r"-[fq]*b(.*)", word):
                return branch if re.fullmatch(_BRANCH, branch := option[1] or following) else None
        return None


def script_name(path: str) -> str:
    """The name that a script is known by, as `jest` for jest.js."""
    name = posixpath.basename(path)
    return name.rpartition(".")[0] if name.endswith((".js", ".cjs", ".mjs", ".py")) else name


def installation_of(path: str) -> str | None:
    """A program needs what was installed beside it: the toolchain or the virtual environment of this file."""
    found = re.fullmatch(_INSTALLED, path, re.DOTALL)
    return found[1] if found else None


def is_passing(path: str) -> bool:
    """Whether its name is that of a lock, a draft or a backup, which comes and goes."""
    return re.search(_PASSING_NAME, posixpath.basename(path)) is not None


def needs_siblings(path: str) -> bool:
    """SQLite makes a journal beside its file."""
    return path.endswith(_DATABASE)


def is_bytecode(path: str) -> bool:
    """Python's cache, or a file in it, which is first written under a name with a number at its end."""
    return "/__pycache__" in path and bool(re.search(r"/__pycache__(?:/[^/]+\.pyc(?:\.\d+)?)?\Z", path))


def source_of(path: str) -> str:
    """Python opens the bytecode in place of a source file that has not changed."""
    return re.sub(r"/__pycache__/([^/.]+)\.[^/]+\.pyc\Z", r"/\1.py", path) if path.endswith(".pyc") else path


def does_without(path: str, program: Program) -> str | None:
    """For a write whose refusal the program takes in its stride, the words that say so."""
    if is_bytecode(path):
        return "Python runs without its bytecode cache"
    if path.endswith(("/.global-cache", "/.global-cache-journal")):
        return "Cargo runs without its statistics"
    folder, name = posixpath.split(path)
    if re.fullmatch(r"_tmp_\d+_[\da-f]+", name) and program.name.startswith("pn") and folder != program.cwd:
        return "pnpm only tries where it can make hard links"
    return None
