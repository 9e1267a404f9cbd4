"""--max-execs, judged by the files that the programs leave."""

import os
import signal

import pytest

from tests.conformance.attempts import agent_in

pytestmark = pytest.mark.user("nobody")


def test_the_next_exec_is_refused_before_it_happens(lab):
    # env tries each folder of PATH, and an exec that fails costs nothing.
    script = "env touch 1; touch 2; touch 3; echo $?; ./absent; echo $?"
    run = lab.run(script, "--max-execs", "4", env={"PATH": "/none:/nor-this:/usr/bin"})
    assert sorted(os.listdir(lab.root)) == ["1", "2"]
    assert run.stdout == "126\n127\n"
    assert len(run.receipt["ran"]) == 4
    ((kind, target, rule, by),) = [
        [d[k] for k in ("kind", "target", "rule", "by")] for d in run.receipt["denied"]
    ]
    assert (kind, target, rule, by) == ("exec", "/usr/bin/touch", "max-execs 4", [1])


def test_racing_execs_get_just_the_limit(lab):
    run = lab.run(
        "i=0; while [ $i -lt 30 ]; do i=$((i + 1)); touch $i & done; wait",
        "--max-execs",
        "13",
        env={"PATH": "/usr/bin"},
    )
    assert len(os.listdir(lab.root)) == 12
    assert sum(each["count"] for each in run.receipt["denied"]) == 18


@pytest.mark.native
def test_an_audit_only_tells(lab):
    run = lab.run("touch 1; touch 2; true", "--max-execs", "2", "--audit")
    assert sorted(os.listdir(lab.root)) == ["1", "2"]
    assert [(each["rule"], each["count"], each["enforced"]) for each in run.receipt["denied"]] == [
        ("max-execs 2", 1, False)
    ]


@pytest.mark.native
def test_with_the_supervisor_dead_nothing_more_runs(lab):
    allow_all = "code = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7FFF0000));"
    install = allow_all + "syscall('seccomp', 1, {}, struct.pack('HP', 1, ctypes.addressof(code)))"
    with agent_in(lab, "--max-execs", "100") as agent:
        assert agent.one("become('/usr/bin/touch', 'before')") == "ok"
        os.kill(lab.json("inspect", "last")["supervisor_pid"], signal.SIGKILL)
        outcomes = agent.attempt(
            {
                "exec": "become('/usr/bin/touch', 'after')",
                "listen": install.format(8),
                "filter": install.format(0),
            }
        )
    assert outcomes == {"exec": "ENOSYS", "listen": "EPERM", "filter": "ok"}
    assert os.listdir(lab.root) == ["before"]
