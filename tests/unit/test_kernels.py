"""What differs between processors and between kernels."""

import ctypes
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from fumehood.linux.call_numbers import NUMBERS
from fumehood.linux.preemption import preempts
from fumehood.probes import hooks

SOURCES = Path(__file__).resolve().parents[2] / "probes/bpf"


@pytest.mark.parametrize(("column", "processor"), [(0, b"x86_64"), (1, b"aarch64")])
def test_libseccomp_has_the_same_numbers(column, processor):
    library = ctypes.CDLL("libseccomp.so.2")
    token = library.seccomp_arch_resolve_name(processor)
    for name, numbers in NUMBERS.items():
        theirs = library.seccomp_syscall_resolve_name_arch(token, name.encode())
        if theirs == -1:  # newer than the library
            assert numbers[0] == numbers[1] >= 424, name
        else:
            assert numbers[column] == (theirs if theirs >= 0 else None), name


def fits(name, hook, arguments):
    kernel = SimpleNamespace(argument_count={f"bpf_lsm_{hook}": arguments}.get)
    return hooks.fit_to_kernel(SimpleNamespace(name=name, section=f"lsm/{hook}"), kernel)


@pytest.mark.parametrize(
    ("hook", "arguments"), [("inode_mkdir", 4), ("inode_mkdir", None), ("inode_setattr", 4)]
)
def test_a_hook_that_has_changed_or_gone_stops_the_load(hook, arguments):
    assert fits("inode_mkdir", "inode_mkdir", 3) and not fits("inode_set_acl", "inode_set_acl", None)
    assert [fits(f"inode_setattr_of_{form}", "inode_setattr", 3) for form in (2, 3)] == [False, True]
    with pytest.raises(hooks.ChangedHookError, match=hook):
        fits(hook, hook, arguments)


def test_a_new_hook_is_named_if_it_could_guard_something():
    names = "inode_mkdir inode_exchange path_mkdir inode_post_exchange file_getlease key_twist unix_pass"
    strings = "".join(f"\0bpf_lsm_{name}" for name in names.split()) + "\0"
    assert hooks.unknown_security_hooks(strings.encode()) == ["inode_exchange", "unix_pass"]


def test_each_tracepoint_in_two_forms_can_be_attached_by_perf():
    source = "".join(path.read_text() for path in SOURCES.iterdir())
    found = re.findall(r"^TRACEPOINT\((\w+), (\w+), (\w+)\)", source, re.MULTILINE)
    assert {f"{name}_by_perf": f"{group}/{event}" for name, group, event in found} == hooks._PERF_TRACEPOINTS


@pytest.mark.parametrize(
    ("version", "log", "expected"),
    [
        ("#1 SMP", [], False),
        ("#1 SMP PREEMPT_RT", [], True),
        ("#1 SMP PREEMPT_DYNAMIC", [], True),
        ("#1 SMP PREEMPT_DYNAMIC", [(6, "none")], False),
        ("#1 SMP PREEMPT_DYNAMIC", [(6, "lazy")], True),
        ("#1 SMP PREEMPT_DYNAMIC", [(6, "voluntary"), (6, "full")], True),
        ("#1 SMP PREEMPT_DYNAMIC", [(6, "full"), (14, "none")], True),
    ],
)
def test_a_kernel_preempts_unless_it_says_itself_that_it_does_not(version, log, expected):
    records = [f"{priority},7,63573,-;Dynamic Preempt: {mode}\n".encode() for priority, mode in log]
    assert preempts(version, records) == expected
