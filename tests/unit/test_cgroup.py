"""A cgroup that goes while it is in use. The moment is too short to hit, so the kernel's answer is mocked."""

import errno
from unittest.mock import Mock

import pytest

from fumehood.service import cgroup


def answering(number, tmp_path, monkeypatch):
    (tmp_path / "agent").mkdir()
    for name in ("read_text", "write_text"):
        monkeypatch.setattr(cgroup, name, Mock(side_effect=OSError(number, "")))
    return cgroup.SessionCgroup(str(tmp_path))


@pytest.mark.parametrize("number", [errno.ENOENT, errno.ENODEV])
def test_one_whose_files_have_gone_before_its_folder_is_empty(number, tmp_path, monkeypatch):
    going = answering(number, tmp_path, monkeypatch)
    assert (going.pids(), going.is_populated(), going.kill()) == ([], False, True)


@pytest.mark.parametrize("method", ["pids", "is_populated", "kill"])
def test_no_other_failure_passes_for_emptiness(method, tmp_path, monkeypatch):
    with pytest.raises(PermissionError):
        getattr(answering(errno.EACCES, tmp_path, monkeypatch), method)()
