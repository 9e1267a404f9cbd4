"""Each way to start a program. The program leaves a mark, so a test sees from outside whether it ran."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conformance.attempts import agent_in, attempt, module_lab
from tests.lab import PYTHON, SYSTEM_PATH, wait_for
from tests.machine import LOADER

WAYS = {
    "direct": "become(program, mark)",
    "relative": "os.chdir(os.path.dirname(program)); become('./' + os.path.basename(program), mark)",
    "symlink": "os.symlink(program, mark + '.link'); become(mark + '.link', mark)",
    "descriptor": "os.execve(reading(program), ['x', mark], {})",
    "shebang": "put(mark + '.sh', f'#!{program} {mark}\\n'.encode()); os.chmod(mark + '.sh', 0o755);"
    "become(mark + '.sh')",
    "loader": f"become({LOADER!r}, program, mark)",
    "grandchild": "become('/bin/sh', '-c', f'sh -c \"{program} {mark}; true\"; true')",
    "hard-link": "os.link(program, mark + '.link'); become(mark + '.link', mark)",
}
COPIES = {
    "copy": "put(mark + '.copy', get(program)); os.chmod(mark + '.copy', 0o755);become(mark + '.copy', mark)",
    "copy-by-loader": f"put(mark + '.copy', get(program)); become({LOADER!r}, mark + '.copy', mark)",
    "copy-in-tmp": "p = os.environ['TMPDIR'] + '/c'; put(p, get(program)); os.chmod(p, 0o755);"
    "become(p, mark)",
    "memory-file": "f = os.memfd_create('m', 0); os.write(f, get(program)); os.execve(f, ['x', mark], {})",
    "memory-file-by-loader": "f = os.memfd_create('m', 0); os.write(f, get(program));"
    f"become({LOADER!r}, f'/proc/self/fd/{{f}}', mark)",
    "own-filesystem": "become_namespace_root(); mount('x', '/mnt', 'tmpfs'); put('/mnt/c', get(program));"
    "os.chmod('/mnt/c', 0o755); become('/mnt/c', mark)",
}


def _program(lab, name):
    # Under another name, uutils' touch is not touch. Ubuntu has GNU's beside it.
    touch = shutil.which("gnutouch", path=SYSTEM_PATH) or shutil.which("touch", path=SYSTEM_PATH)
    return lab.file(name, Path(touch).read_bytes(), 0o755)


def _try_all(lab, ways, programs, *flags, **options):
    marks = {(way, name): lab.root / f"{way}-{name}" for way in ways for name in programs}
    snippets = {
        str(mark): f"program, mark = {(str(programs[name]), str(mark))!r}; {ways[way]}"
        for (way, name), mark in marks.items()
    }
    _, run = attempt(lab, snippets, *flags, **options)
    return {key for key, mark in marks.items() if mark.exists()}, run


@pytest.fixture(scope="module")
def denying(setup):
    with module_lab(setup) as lab:
        programs = {
            "by-path": _program(lab, "tools/by-path"),
            "by-name": _program(lab, "bin/by-name"),
            "by-folder": _program(lab, "kit/sub/by-folder"),
            "in-root": _program(lab, "app/bin/in-root"),
            "allowed": _program(lab, "app/bin/in-root-too"),
        }
        denied = (programs["by-path"], "by-name", lab.top / "kit", programs["in-root"], "no-such-program")
        flags = [word for each in denied for word in ("--deny-exec", each)]
        ways = {**WAYS, "copy": COPIES["copy"]}
        ran, run = _try_all(lab, ways, programs, *flags, env={"PATH": f"{lab.top}/bin:{SYSTEM_PATH}"})
        yield SimpleNamespace(ran=ran, run=run, programs=programs)


@pytest.mark.parametrize("way", WAYS)
def test_a_denied_program_does_not_run(denying, way):
    ran = {name for each, name in denying.ran if each == way}
    # On namespace the folder above a denied program is a mount of its own, which no link can cross.
    assert ran == {"allowed"} or (
        way == "hard-link" and not ran and denying.run.receipt["backend"] == "namespace"
    )


def test_each_denied_program_is_named_with_its_rule(denying):
    counts = {
        each["target"]: each["count"] for each in denying.run.receipt["denied"] if each["kind"] == "exec"
    }
    assert counts == {
        str(path): len(WAYS) - 1 for name, path in denying.programs.items() if name != "allowed"
    }
    assert {run["exe"] for run in denying.run.receipt["ran"]}.isdisjoint(counts)
    assert "unknown-program" in denying.run.gaps and "no-such-program" in denying.run.stderr


def test_a_copy_of_a_denied_program_runs_as_the_docs_admit(denying):
    assert {name for way, name in denying.ran if way == "copy"} == denying.programs.keys()


def test_only_listed_programs_run(lab):
    programs = {"listed": _program(lab, "tools/listed"), "unlisted": _program(lab, "tools/unlisted")}
    flags = [word for each in (PYTHON[0], "sh", programs["listed"]) for word in ("--only-exec", each)]
    ran, run = _try_all(lab, WAYS | COPIES, programs, *flags)
    assert {way for way, name in ran if name == "unlisted"} == set()
    assert {way for way, _ in ran} >= {"direct", "relative", "symlink", "descriptor", "grandchild"}
    assert {way for way, _ in ran}.isdisjoint(COPIES)
    hints = {(each["kind"], each["target"]): each["hint"] for each in run.receipt["denied"]}
    assert f"--only-exec {programs['unlisted']}" in hints["exec", str(programs["unlisted"])]


def test_a_deny_is_not_shed_by_moving_or_replacing_the_program(lab):
    program = _program(lab, "app/deep/bin/tool")
    lab.folder("app/free")
    with agent_in(lab, "--deny-exec", program, "--deny-exec", lab.folder("app/data")) as agent:
        assert agent.one("put('data/new'); os.rename('data/new', 'data/saved')") == "ok"
        moves = {path: f"os.rename('{path}', 'moved')" for path in ("deep/bin/tool", "deep/bin", "deep")}
        assert "ok" not in agent.attempt(moves).values()
        assert agent.one("os.rename('free', 'moved'); put('deep/bin/other')") == "ok"
        os.rename(_program(lab, "app/deep/bin/upgrade"), program)
        wait_for(lambda: agent.one(f"become('{program}', 'early')") == "EACCES", "the mask to be put back")
        assert agent.one(f"become('{program}', 'late')") == "EACCES"
    assert not (lab.root / "late").exists() and program.exists()
    assert {("write", f"{lab.root}/{path}") for path in moves} <= agent.run.denials
    assert ("mount-lapsed" in agent.run.gaps) == (lab.backend == "namespace")
    assert not (lab.root / "early").exists() or lab.backend == "namespace"


@pytest.mark.user("nobody")
def test_a_denied_command_exits_126(lab):
    run = lab.run(["touch", "mark"], "--deny-exec", "touch")
    assert run.status == 126 and not (lab.root / "mark").exists()
    assert run.denials == {("exec", os.path.realpath("/bin/touch"))} and run.receipt["ran"] == []
