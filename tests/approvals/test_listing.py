"""What a person sees of an ask before deciding it."""

import pytest

from tests.approvals.person import settle, waiting

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]


def test_a_bare_asks_lists_and_tab_offers_no_id_to_approve(lab):
    def fumehood(*arguments):
        run = lab.fumehood(*arguments, **lab.as_user())
        assert (run.status, run.stderr) == (0, "")
        return run.stdout

    def offered(line):
        return fumehood("completion", "--for-line", f"fumehood {line} ").splitlines()[1:]

    assert fumehood("asks") == "nothing is waiting\n"
    client = lab.start(["touch", "made"], "--ask-command", "touch", "--name", "held")
    (ask,) = waiting(lab)
    assert [each["id"] for each in lab.json("asks", **lab.as_user())] == [ask["id"]]
    assert f"in {lab.root}: the session's command\n" in fumehood("asks")

    assert offered("asks refuse") == [f"{ask['id']}\ttouch made"]
    assert offered("asks approve") == offered("asks answer") == []
    assert {"held\trunning: touch made", f"{ask['session']}\trunning: touch made"} < set(offered("stop"))
    settle(lab, "approve", ask["id"])
    assert client.wait() == 0
    assert (lab.root / "made").exists()
