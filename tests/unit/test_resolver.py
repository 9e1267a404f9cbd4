"""The resolver's short cut to a real path must agree with the long way."""

import itertools
import os

import pytest

from fumehood.enforce.resolve.resolver import Resolver
from fumehood.linux.mount_table import MountTable

pytestmark = pytest.mark.native


def test_a_real_path_is_that_of_the_standard_library(tmp_path):
    (tmp_path / "folder").mkdir()
    links = {
        "near": "folder",
        "far": tmp_path,
        "top": "/",
        "loop": "loop",
        "dangling": "absent/x",
        "up": "..",
    }
    for folder, (name, target) in itertools.product((tmp_path, tmp_path / "folder"), links.items()):
        (folder / name).symlink_to(target)
    resolver = Resolver({}, "/", 0, MountTable([]))
    names = itertools.product([*links, "folder", "absent", ".", "..", ""], repeat=3)
    for path in (
        "/",
        "//",
        "//tmp",
        "near",
        "/a" * 2000,
        *(f"{tmp_path}/{'/'.join(each)}" for each in names),
    ):
        assert resolver.real(path) == os.path.realpath(path), path
