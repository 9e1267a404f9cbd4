import pytest

from tests.gateways.web_world import web_world


@pytest.fixture
def world(lab):
    with web_world(lab.folder("world")) as world:
        yield world
