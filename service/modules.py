"""What root's code imports only when a session needs it."""

# The service imports these at its start: each session is spared the time, and an upgrade may remove them.
LATE_MODULES = (
    "fumehood.enforce.bpf_lsm",
    "fumehood.enforce.followed_gaps",
    "fumehood.enforce.namespace.backend",
    "fumehood.enforce.tables.glob_automaton",
    "fumehood.enforce.tables.glob_passes",
    "fumehood.linux.memory",
    "fumehood.observer.metrics.counters",
    "fumehood.service.followed.follower",
    "fumehood.service.monitor",
    "fumehood.service.network.builder",
    "fumehood.service.upkeep",
    "hashlib",
    "shutil",
    "subprocess",
)
