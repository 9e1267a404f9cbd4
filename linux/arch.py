"""What depends on the processor's architecture. probes/bpf/calls.h has the probes' share."""

MACHINE = "x86_64"  # as uname gives it
AUDIT_ARCH = 0xC000003E  # as a seccomp filter sees it
# Nobody has judged what later calls can do. KNOWN_CALLS in probes/bpf/calls.h is the same number.
FIRST_UNKNOWN_CALL = 469

CALLS = {
    "ioctl": 16,
    "socket": 41,
    "clone": 56,
    "execve": 59,
    "setfsuid": 122,
    "setfsgid": 123,
    "capget": 125,
    "capset": 126,
    "statfs": 137,
    "prctl": 157,
    "mount": 165,
    "umount2": 166,
    "io_setup": 206,
    "add_key": 248,
    "request_key": 249,
    "keyctl": 250,
    "inotify_add_watch": 254,
    "inotify_rm_watch": 255,
    "unshare": 272,
    "inotify_init1": 294,
    "open_by_handle_at": 304,
    "setns": 308,
    "seccomp": 317,
    "memfd_create": 319,
    "bpf": 321,
    "execveat": 322,
    "io_uring_setup": 425,
    "io_uring_enter": 426,
    "io_uring_register": 427,
    "open_tree": 428,
    "move_mount": 429,
    "fsopen": 430,
    "fsconfig": 431,
    "fsmount": 432,
    "fspick": 433,
    "clone3": 435,
    "close_range": 436,
    "openat2": 437,
    "pidfd_getfd": 438,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
EXECVE, EXECVEAT = CALLS["execve"], CALLS["execveat"]
