"""A host is added to a live session: by a grant, or by a person who is asked."""

import pytest

from tests.approvals.person import settle, waiting
from tests.gateways.direct import CUT_OFF, Program, denials
from tests.gateways.web_world import PRIVATE, PUBLIC
from tests.lifecycle.watch import assert_explained, succeed

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
BY_PROXY = "sh('curl -sf other.test/hello')"


@pytest.mark.user("nobody", "member")
@pytest.mark.parametrize(
    "rules", [("--no-network",), ("--only-host", "site.test", "--private-net")], ids=" ".join
)
def test_a_grant_adds_a_name_or_an_address(lab, world, rules):
    program = Program(lab, *rules)
    attempts = ("get('other.test')", BY_PROXY, f"get('{PRIVATE}')")
    assert [*map(program, attempts)] == ["no such name", "", "EPERM"] and not world.connections
    grant = ("grant", program.id, "--only-host", "Other.test", "--only-host", f"{PRIVATE}:80")
    assert "granted: connect other.test" in succeed(lab, *grant, **lab.as_user()).stdout
    assert [*map(program, attempts)] == ["hello\n"] * 3
    assert (program("get('a.site.test')"), program(f"get('{PRIVATE}', 3128)")) == ("no such name", "EPERM")
    assert "allowed already" in succeed(lab, *grant).stdout
    assert_explained(lab.fumehood("grant", program.id, "--only-host", "a b"), 2, "is no host")
    assert_explained(lab.fumehood("grant", program.id, "--only-host", "a.test:2375"), 2, "Docker")
    if "--private-net" in rules:
        assert_explained(
            lab.fumehood("grant", program.id, "--only-host", "localhost:80"), 2, "--host-port 80"
        )
    receipt = program.end()
    assert [each["path"] for each in receipt["grants"]] == ["other.test", f"{PRIVATE}:80"]
    assert "grant-partial" not in {each["code"] for each in receipt["gaps"]}
    assert (
        f"only-host other.test, granted by {lab.user}" in lab.fumehood("replay", program.id, "--json").stdout
    )


def answer(lab, program, expression, host, *words):
    program.begin(expression)
    (ask,) = waiting(lab)
    assert (ask["kind"], ask["what"]) == ("host", host) and ask["process"]["argv"]
    settle(lab, words[0], ask["id"], *words[1:])
    return program.result()


@pytest.mark.user("nobody", "member")
@pytest.mark.parametrize("expression", ["get('other.test')", BY_PROXY], ids=["direct", "by-proxy"])
def test_a_person_refuses_approves_once_or_approves_for_the_session(lab, world, expression):
    program = Program(lab, "--ask-hosts", "--only-host", "site.test")
    assert answer(lab, program, expression, "other.test:80", "refuse", "not that one") in (*CUT_OFF, "")
    assert not world.asked and not world.connections
    assert answer(lab, program, expression, "other.test:80", "approve") == "hello\n"
    assert answer(lab, program, expression, "other.test:80", "approve", "--for-session") == "hello\n"
    assert program(expression) == program("get('site.test')") == "hello\n"
    receipt = program.end()
    assert [each["decision"] for each in receipt["asks"]] == ["refused", "approved", "approved"]
    assert "not that one" in denials(receipt)["other.test:80"]["hint"]
    assert [each["path"] for each in receipt["grants"]] == ["other.test:80"]


@pytest.mark.parametrize("flags", ["", "--noproxy other.test"], ids=["by-proxy", "direct"])
def test_a_late_approval_sends_no_abandoned_request_and_covers_the_next_try(lab, world, flags):
    program = Program(lab, "--ask-hosts")
    program.begin(
        f"sh('curl -s {flags} other.test/hello & until [ -e go ]; do sleep 0.05; done; kill $!; wait')"
    )
    (ask,) = waiting(lab)
    (lab.root / "go").touch()
    assert program.result() == ""
    settle(lab, "approve", ask["id"])
    fetch = f"sh('curl -sf {flags} other.test/hello')"
    assert program(fetch) == "hello\n" and len(world.connections) == 1
    assert answer(lab, program, fetch, "other.test:80", "refuse") == ""
    learnt = lab.fumehood("policy", "learn", program.end()["session"]).stdout
    assert '# "other.test:80",  # a person refused it' in learnt


def test_an_address_asks_too_and_a_grant_answers_what_waits(lab, world):
    program = Program(lab, "--ask-hosts")
    assert answer(lab, program, f"get('{PUBLIC}')", f"{PUBLIC}:80", "approve") == "hello\n"
    assert answer(lab, program, "get('127.0.0.1')", "127.0.0.1:80", "refuse") in CUT_OFF
    program.begin("sh('curl -s private.test/hello & curl -s private.test/hello; wait')")
    assert waiting(lab)[0]["what"] == "private.test:80"
    succeed(lab, "grant", program.id, "--only-host", "private.test")
    (ask,) = waiting(lab)
    assert ask["what"] == f"{PRIVATE}:80" and "not public" in ask["rule"]
    settle(lab, "approve", ask["id"], "--for-session")
    assert program.result() == "hello\n" * 2 and len(world.connections) == 3


def test_no_answer_is_a_refusal_and_no_answer_opens_the_hosts_loopback(lab, world):
    script = "curl -s --noproxy '*' site.test/hello; curl -s --noproxy nothing 127.0.0.1/hello"
    run = lab.run(script, "--ask-hosts", "--ask-timeout", "0.1", "--private-net")
    assert [(each["what"], each["decided_by"]) for each in run.receipt["asks"]] == [
        ("site.test:80", "timeout")
    ]
    assert denials(run.receipt).keys() == {"site.test:80", "127.0.0.1:80"}
    assert not world.asked and not world.connections
