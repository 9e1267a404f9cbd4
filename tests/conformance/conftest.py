import pytest

from tests import machine
from tests.conformance.attempts import module_lab


@pytest.fixture(scope="package", autouse=True)
def hooks_stay_attached():
    """Attaching the LSM programs takes seconds under emulation. A kept session spares the others that."""
    if not machine.GUEST or "bpf-lsm" not in machine.backends():
        yield
        return
    with module_lab(("bpf-lsm", "nobody")) as lab:
        assert lab.run("true", "--keep").status == 0
        yield
