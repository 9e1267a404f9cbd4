"""The forms of text that no engine reads as more than they seem. Any other is a reason to ask.

Podman joins a request's fields into the words of its command line, and parses those again. There a comma
begins another option, a colon a bind mount, and the start of an image's name can choose a file of the host.
"""

import re
from collections.abc import Iterator

from fumehood.gateways.docker.reasons import ApprovalReason, unsafe_setting

Form = re.Pattern[str]


def _options(*words: str) -> Form:
    return re.compile("(?:(?:{0})(?:,(?:{0}))*)?".format("|".join(words)))


NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")  # of a volume or a network
WORD = re.compile(r"[a-z0-9]*")
MOUNT_FIELD = re.compile(r'[^,"\x00-\x1f]*')
CONTAINER_PATH = re.compile(r"[^:\x00-\x1f]*")
OVERLAY_SOURCE = re.compile(r"[^,\\]*")
VARIABLE = re.compile(r"[^=*]*|[^=]*=.*", re.DOTALL)  # Podman fills in `A*` from its own environment
GROUP = re.compile(r"(?!keep-groups$).*")  # that one stands for the engine's own
BIND_OPTIONS = _options(
    *("ro", "rw", "z", "Z", "O", "U", "nocopy", "copy", "consistent", "cached", "delegated"),
    *("r?private", "r?slave", "r?bind", "(?:no)?exec", "nosuid", "nodev"),
)
PROPAGATION = re.compile("|r?private|r?slave")
TMPFS_OPTIONS = _options(
    *(
        "ro",
        "rw",
        "(?:no)?(?:exec|suid|dev|atime|diratime|relatime|strictatime|tmpcopyup)",
        "noswap",
        "a?sync",
    ),
    *("r?private", "defaults", r"(?:size|mode|uid|gid|nr_inodes|nr_blocks)=[0-9.]+[A-Za-z%]{0,3}"),
)
TMPFS_DEVICE = re.compile("|tmpfs|none")
LOG_OPTION = re.compile("max-size|max-file|max-buffer-size|compress|mode|tag|(?:labels|env)(?:-regex)?")
_TRANSPORTS = "containers-storage|dir|docker-archive|docker-daemon|oci|oci-archive|ostree|sif|tarball"
IMAGE = re.compile(rf"(?!(?:{_TRANSPORTS}):)(?!.*(?::/|\.\.))(?:[A-Za-z0-9\[][A-Za-z0-9_.:;=/@\[\]-]*)?")
URL = re.compile(r"(?:(?:https?|git)://|git@|github\.com/).*")
IMPORT_SOURCE = re.compile(r"|-|https?://.*")
# Within the context that was sent. Podman also takes a list in JSON, and the path of a file of its host.
DOCKERFILE = re.compile(r"(?![/\[])(?!(?:.*/)?\.\.(?:/|$)).*")
BUILD_CONTEXT = re.compile(rf"|client-session|{URL.pattern}")
BUILD_OUTPUTS = re.compile(r"|null|\[(?:\{.*)?\]")


def unless_fits(form: Form, name: str, *texts: str) -> Iterator[ApprovalReason]:
    return (unsafe_setting(name, text) for text in texts if not form.fullmatch(text))
