import pytest

from tests.upgrades.services import services_for


@pytest.fixture
def services(lab):
    with services_for(lab) as services:
        yield services
