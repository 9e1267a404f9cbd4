import pytest

from tests.client.accounts import Accounts

pytest.register_assert_rewrite("tests.host.refusal")


@pytest.fixture
def accounts(lab):
    with Accounts(lab) as accounts:
        yield accounts
