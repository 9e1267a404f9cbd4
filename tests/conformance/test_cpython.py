"""CPython's own tests of files and processes give the same results in a session as outside one."""

import xml.etree.ElementTree as ElementTree

import pytest

FILES = ("test_os", "test_shutil", "test_tempfile", "test_posix", "test_fcntl", "test_mmap", "test_pty")
MORE_FILES = ("test_pathlib", "test_glob", "test_fileio", "test_stat", "test_openpty", "test_resource")
PROCESSES = ("test_subprocess", "test_popen", "test_wait4")


def _results(report):
    cases = ElementTree.parse(report).iter("testcase")
    verdicts = ("failure", "error", "skipped")
    return {case.get("name"): [each.tag for each in case if each.tag in verdicts] for case in cases}


def _compare(lab, modules):
    def line(report):
        return ["/usr/bin/python3", "-B", "-m", "test", "--junit-xml", lab.root / report, *modules]

    temporary = {"TMPDIR": str(lab.folder("tmp"))}
    lab.call(*line("unguarded.xml"), env=temporary, timeout=3600, **lab.as_user())
    run = lab.run(line("guarded.xml"), timeout=3600)
    unguarded, guarded = _results(lab.root / "unguarded.xml"), _results(lab.root / "guarded.xml")
    assert sum(not verdict for verdict in unguarded.values()) > 100 and run.receipt["complete"]
    differing = {name for name in unguarded if unguarded[name] != guarded.get(name)}
    assert not differing, (run.stdout[-3000:], run.denials)


@pytest.mark.user("nobody")
@pytest.mark.native
@pytest.mark.long
def test_files_and_processes(lab):
    _compare(lab, (*FILES, *MORE_FILES, *PROCESSES))


@pytest.mark.user("nobody")
@pytest.mark.backend("bpf-lsm")
@pytest.mark.long
def test_all_of_them_under_emulation(lab):
    _compare(lab, (*FILES, *MORE_FILES, *PROCESSES))
