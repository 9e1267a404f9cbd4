import pytest

from tests.agents.drivers import PROGRAMS


@pytest.fixture(scope="session", autouse=True)
def agents_are_installed():
    if not (PROGRAMS.parent / "installed").exists():
        pytest.skip("`make test` installs the agents")
