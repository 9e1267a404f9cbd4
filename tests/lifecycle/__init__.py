import pytest

pytest.register_assert_rewrite("tests.lifecycle.trial", "tests.lifecycle.watch")
