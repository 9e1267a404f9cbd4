"""`grant` widens a live session, and lifts no deny."""

import pytest

from tests.conformance.attempts import REFUSED, agent_in


@pytest.mark.user("nobody")
def test_a_grant_is_the_authority_for_what_follows(lab):
    cache = lab.folder("cache")
    files = [lab.file(f"cache/{name}") for name in ("inner/locked", "hidden", "target")]
    (lab.root / "link").symlink_to(cache / "target")
    listeners = {name: lab.listen(lab.folder("servers") / name) for name in ("granted", "other")}
    snippets = {
        "write": f"put('{cache}/new')",
        "connect": f"connect('{lab.top}/servers/granted')",
    }
    never = {
        "denied": f"put('{files[0]}')",
        "move its folder": f"os.rename('{cache}/inner', '{cache}/moved')",
        "hidden": f"get('{files[1]}')",
        "a denied link's target": f"put('{files[2]}')",
        "beside it": f"put('{lab.outside}/new')",
        "another socket": f"connect('{lab.top}/servers/other')",
    }
    with agent_in(lab, "--deny-write", files[0], "--deny-read", files[1], "--deny-write", "l*k") as agent:
        assert "ok" not in agent.attempt(snippets).values()
        lifting = lab.fumehood(
            "grant", "last", "--allow-write", lab.outside, "--allow-write", files[0], **lab.as_user()
        )
        assert (lifting.status, "no grant lifts deny-write" in lifting.stderr) == (2, True)
        words = ("--allow-write", "../cache", "--allow-socket", lab.top / "servers/granted")
        granting = lab.fumehood("grant", "last", *words, **lab.as_user())
        assert granting.status == 0, granting.stderr
        assert agent.attempt(snippets) == dict.fromkeys(snippets, "ok")
        assert set(agent.attempt(never).values()) <= {*REFUSED, "ECONNREFUSED"}
    assert [each.arrivals() for each in listeners.values()] == [1, 0]
    assert all(file.read_text() == "original\n" for file in files)
    receipt = agent.run.receipt
    assert [(each["path"], each["rule"]) for each in receipt["changed"]] == [
        (f"{cache}/new", f"allow-write {cache}, granted by nobody")
    ]
    assert [(each["action"], each["granted_by"]) for each in receipt["grants"]] == [
        ("write", "nobody"),
        ("connect", "nobody"),
    ]
    assert {("write", str(files[0])), ("read", str(files[1]))} <= agent.run.denials


@pytest.mark.user("root")
def test_what_landlock_holds_is_granted_on_bpf_lsm_alone(lab):
    with agent_in(lab, "--only-exec", "python3") as agent:
        snippets = {"write": "put('../app-old/new')", "exec": "become('/usr/bin/true')"}
        assert "ok" not in agent.attempt(snippets).values()
        done = lab.fumehood("grant", "last", "--allow-write", lab.outside, "--only-exec", "true")
        outcomes = set(agent.attempt(snippets).values())
    if lab.backend == "bpf-lsm":
        assert (done.status, outcomes) == (0, {"ok"})
    else:
        assert (done.status, "Landlock" in done.stderr, "ok" in outcomes) == (2, True, False)
        assert agent.run.receipt["grants"] == []


@pytest.mark.native
@pytest.mark.user("nobody")
def test_no_grant_comes_from_inside_or_through_the_agents_link(lab):
    lab.run("ln -s ../app-old door", "--keep")
    program = lab.run_line("")[0]
    assert (
        lab.fumehood("exec", "last", "--", program, "grant", "last", "--allow-write", lab.outside).status == 2
    )
    assert "could have made" in lab.fumehood("grant", "last", "--allow-write", "door").stderr
    assert (
        "no grant lifts Fumehood's records"
        in lab.fumehood("grant", "last", "--allow-write", lab.state).stderr
    )
    assert lab.fumehood("exec", "last", "--", "touch", "door/x").status == 1
    assert lab.fumehood("grant", "last", "--allow-write", lab.outside).status == 0
    assert lab.fumehood("exec", "last", "--", "touch", "door/x").status == 0
    assert str(lab.outside) in lab.fumehood("exec", "last", "--", program, "context").stdout


@pytest.mark.user("nobody")
def test_no_grant_opens_a_denied_path_that_is_absent(lab):
    with agent_in(lab, "--deny-write", lab.outside / "absent") as agent:
        assert agent.one(f"put('{lab.outside}/new')") in REFUSED
        done = lab.fumehood("grant", "last", "--allow-write", lab.outside)
        assert agent.one(f"put('{lab.outside}/absent')") in REFUSED
        assert (agent.one(f"put('{lab.outside}/new')") == "ok") == (done.status == 0)
    assert (done.status == 0) == (lab.backend == "bpf-lsm")
    assert not (lab.outside / "absent").exists()
