import pytest

from tests.conformance.attempts import module_lab
from tests.witness.snoops import witnesses_of


@pytest.fixture(scope="session")
def witnesses():
    """One start for all modules: under emulation BCC takes minutes to compile its probes."""
    with module_lab((None, "nobody")) as lab, witnesses_of(lab) as started:
        yield started
