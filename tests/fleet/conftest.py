import os

import pytest

from tests.fleet.states import State
from tests.unit import conftest  # noqa: F401 - seeds the property tests


@pytest.fixture
def state(tmp_path):
    # `archive` sets it for its process.
    umask = os.umask(0o022)
    yield State(tmp_path / "state")
    os.umask(umask)
