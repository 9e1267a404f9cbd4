"""Tells of a rename at once, where the long test would tell only when someone runs it."""

import pytest

from tests.guards.mutants import module_to_mutate
from tests.upgrades.installation import CURRENT, copy_package


@pytest.mark.native
@pytest.mark.parametrize("backend", ["bpf-lsm", "namespace"])
def test_each_mutation_has_its_place(tmp_path, backend):
    copy_package(CURRENT, tmp_path)
    assert module_to_mutate(tmp_path, backend)
