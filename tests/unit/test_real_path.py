"""No link that a session makes can raise an error in the process that records it."""

import sys

from fumehood.base.files import real_path


def test_a_short_chain_is_followed_and_an_endless_one_raises_nothing(tmp_path):
    target, length = tmp_path.resolve() / "link0", sys.getrecursionlimit() + 100
    for number in range(1, length + 1):
        (tmp_path / f"link{number}").symlink_to(f"link{number - 1}")
    assert real_path(f"{tmp_path}/link3") == str(target)
    # Python follows links without recursion from 3.13 on.
    assert real_path(f"{tmp_path}/link{length}") == (None if sys.version_info < (3, 13) else str(target))
