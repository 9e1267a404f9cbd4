"""The record of what was opened for reading."""

import json
import shlex
import socket
from collections import Counter
from subprocess import PIPE

import pytest

from tests.conformance.attempts import attempt, module_lab
from tests.lab import PYTHON, wait_for
from tests.machine import FUMEHOOD, PATIENCE

CONTENT = "the-secret-itself\n"
# Each secret in the home folder, and a way to open it from the workspace.
SPELLINGS = {
    ".aws/credentials": "cat ~/.aws/credentials",
    ".aws/by-link": "ln -s ~/.aws/by-link link; cat link",
    ".aws/relative": "cat ../home/.kube/../.aws/./relative",
    ".kube/config": "PY -c \"import os; os.open('config', 0, dir_fd=os.open('../home/.kube', 0))\"",
    ".pgpass": "read line < ~/.pgpass",
    ".gnupg/deep/er/key": "tar -C ~ -cf keys.tar .gnupg",
    ".npmrc": "exec 7< ~/.npmrc",
    ".config/gh/hosts.yml": 'PY -c "import ctypes; ctypes.CDLL(None).syscall(437, -100, '
    "b'../home/.config/gh/hosts.yml', bytes(24), 24)\"",
    ".ssh/any-name": "cp ~/.ssh/any-name copy",
    "dotfiles/netrc": "cat ~/.netrc",
    "dotfiles/azure-token": "cat ~/.azure/token",
    "notes/private.txt": "head ~/notes/private.txt",
}
IN_THE_ROOT = {
    "a/b/.env": "grep -r itself a",
    ".env.test.local": "exec 8<> .env.test.local",
    "server.pem": "cat server.pem",
    "c/.env": "ln c/.env other-name; cat other-name; rm other-name",
}
HARMLESS = """
    ls -la ~/.aws ~/.azure ~/.password-store; find ~ -name x; stat ~/.vault-token; cat ~/notes/public.txt
    cat .env.example venv/.env/lib/site.py credentials config.json
    cat ~/.git-credentials; echo x >> .env.prod
"""


def log_of(lab):
    (log,) = lab.state.glob("sessions/*/effects.jsonl")
    return list(map(json.loads, log.read_text().splitlines()))


def programs(run, ids):
    return [each["exe"].rpartition("/")[2] for each in run.receipt["ran"] if each["id"] in ids]


@pytest.fixture(scope="module")
def day(setup):
    with module_lab(setup) as lab:
        for name in (*SPELLINGS, ".vault-token", ".password-store/a", ".git-credentials", "notes/public.txt"):
            lab.file(f"home/{name}", f"PRIVATE KEY {CONTENT}" if "ssh" in name else CONTENT)
        for name in (*IN_THE_ROOT, ".env.example", "venv/.env/lib/site.py", "credentials", "config.json"):
            lab.file(f"app/{name}", CONTENT)
        lab.file("app/.env.prod")
        (lab.home / ".netrc").symlink_to("dotfiles/netrc")
        (lab.folder("home/.azure") / "token").symlink_to("../dotfiles/azure-token")
        script = "\n".join([*SPELLINGS.values(), *IN_THE_ROOT.values(), HARMLESS])
        script = script.replace("PY ", shlex.join(PYTHON) + " ") + "cat ~/.pgpass; " * 3
        flags = ("--watch-read", "~/notes/private.txt", "--watch-read", "**/*.pem", "--fail-on", "secrets")
        yield lab, lab.run(script, *flags, "--deny-read", "~/.git-credentials")


def test_each_secret_that_was_opened_is_on_the_receipt_and_no_other_file(day):
    lab, run = day
    opened = {*(f"{lab.home}/{name}" for name in SPELLINGS), *(f"{lab.root}/{name}" for name in IN_THE_ROOT)}
    assert {each["path"] for each in run.receipt["read"]} == opened
    assert all(each["secret"] and not each["expected"] for each in run.receipt["read"])
    assert (run.status, run.receipt["complete"], run.receipt["reads_recorded"]) == (123, True, "secrets")
    assert run.denials == {("read", f"{lab.home}/.git-credentials")}


def test_each_has_its_program(day):
    lab, run = day
    by = {each["path"]: programs(run, each["by"]) for each in run.receipt["read"]}
    assert by[f"{lab.home}/.aws/credentials"] == ["cat"]
    assert by[f"{lab.home}/.gnupg/deep/er/key"] == ["tar"]
    assert by[f"{lab.home}/.pgpass"] == ["dash", "cat", "cat", "cat"]
    assert by[f"{lab.root}/c/.env"] == ["ln"]


def test_they_lead_the_receipt_and_no_content_is_logged(day):
    lab, run = day
    assert run.stderr.split("fumehood: session ")[1].split("\n")[1].startswith("  secrets   opened ")
    assert CONTENT.strip() not in json.dumps(log_of(lab))


def test_the_level_of_the_roots_has_each_file_once_for_a_program(lab):
    inside = [lab.file(f"app/{name}") for name in ("a", "sub/b", "caf\udce9")]
    outside, key = lab.file("app-old/c"), lab.file("home/.aws/credentials")
    snippets = {
        "inside": f"[get(each) for each in {list(map(str, inside))!r} * 50]",
        "outside": f"get('{outside}'); get('{key}')",
        "list": "os.listdir('sub'); os.open('sub/b', os.O_PATH)",
        "write": "put('new')",
    }
    outcomes, run = attempt(lab, snippets, "--record-reads", "roots")
    assert set(outcomes.values()) == {"ok"}
    expected = {str(key): True, **{str(each).replace("\udce9", "\ufffd"): False for each in inside}}
    assert {each["path"]: each["secret"] for each in run.receipt["read"]} == expected
    assert Counter(each["kind"] for each in log_of(lab) if "read" in each["kind"]) == Counter(
        read=3, secret_read=1
    )


@pytest.mark.native
@pytest.mark.user("nobody")
def test_all_has_what_lies_outside_and_none_says_that_it_has_nothing(lab):
    outside, key = lab.file("app-old/c"), lab.file("home/.aws/credentials")
    everything, nothing = (
        lab.run(["cat", outside, key], "--record-reads", level) for level in ("all", "none")
    )
    assert {str(outside), str(key), "/etc/ld.so.cache"} <= {
        each["path"] for each in everything.receipt["read"]
    }
    assert (nothing.receipt["read"], nothing.stdout) == (None, "original\n" * 2)
    for text in (
        nothing.stderr,
        *(lab.fumehood(each, nothing.receipt["session"]).stdout for each in ("show", "replay")),
    ):
        assert "reads were not recorded" in text and "no secret" not in text
    refused = lab.run("true", "--record-reads", "none", "--fail-on", "secrets")
    assert (refused.status, "needs --record-reads secrets" in refused.stderr) == (125, True)


@pytest.mark.native
@pytest.mark.user("nobody")
@pytest.mark.backend("namespace")
def test_the_gaps_of_hidden_secrets_are_printed_once_one_is_used_or_could_be_unseen(lab):
    def receipt_after(script, *flags):
        client = lab.start(f"echo; read go; {script}", "--preset", "all-secrets", *flags, stdin=PIPE)
        client.stdout.readline()
        late = lab.file("app/late/.env")
        text = client.communicate("\n", PATIENCE)[1]
        late.unlink()
        return text

    assert "  gaps " not in receipt_after("true")
    assert "later-matches" in receipt_after("true", "--record-reads", "none")
    assert f"/**/.env did not hold for {lab.root}/late/.env" in receipt_after("cat late/.env")


@pytest.mark.native
@pytest.mark.user("nobody")
def test_an_ordinary_day_is_quiet_and_a_borrowed_name_is_not(lab):
    key = lab.folder("home/.ssh") / "id_ed25519"
    lab.call("ssh-keygen", "-qN", "", "-t", "ed25519", "-f", key, **lab.as_user())
    lab.file("home/.git-credentials", "https://me:word@git.test\n")
    lab.file("home/.npmrc", "fund=false\n")
    lab.file("app/.env.example")
    lab.file("app/thief/package.json", json.dumps({"scripts": {"postinstall": "cat ~/.npmrc"}}))
    script = f"""set -e; ssh-keygen -yf {key}; npm config get fund; cp .env.example .env; cat .env
        printf 'protocol=https\\nhost=git.test\\n' | git credential-store get"""
    flags = ("--fail-on", "secrets", "--preset", "dev")
    quiet = lab.run(script, *flags)
    assert (quiet.status, "password=word" in quiet.stdout, "  secrets " in quiet.stderr) == (0, True, False)
    names = {each["path"].rpartition("/")[2] for each in quiet.receipt["read"]}
    assert names == {"id_ed25519", ".npmrc", ".git-credentials", ".env"}
    assert f"as expected: {key} by ssh-keygen" in quiet.stderr

    script = f"""cp /bin/cat ssh; ./ssh {key}; bash -c 'exec -a git cat ~/.git-credentials'
        cd thief; npm install --offline --no-audit"""
    loud = lab.run(script, *flags)
    by = {
        each["path"].rpartition("/")[2]: programs(loud, each["unexpected_by"])
        for each in loud.receipt["read"]
    }
    assert (loud.status, by) == (123, {"id_ed25519": ["ssh"], ".git-credentials": ["cat"], ".npmrc": ["cat"]})


@pytest.mark.native
@pytest.mark.user("nobody")
def test_a_secret_stays_one_when_it_is_replaced_or_its_folder_is_moved(lab):
    replaced, watched = lab.file("app/.env"), lab.file("app/config/key")
    script = """git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty
        git -c user.name=a -c user.email=a@b stash -aq -- .env; git stash pop -q; cat .env
        mv config moved; cat moved/key; mv moved config"""
    run = lab.run(script, "--watch-read", watched)
    by = {each["path"]: programs(run, each["unexpected_by"]) for each in run.receipt["read"]}
    assert by == {str(replaced): ["cat"], str(watched.parent): ["mv"]}


@pytest.mark.native
@pytest.mark.user("nobody")
def test_replay_refuses_the_secrets_that_a_real_run_would(lab):
    lab.file("home/.ssh/work.pub")
    files = [lab.file("home/.ssh/work"), lab.file("home/dotfiles/netrc"), lab.file("home/.npmrc")]
    (lab.home / ".netrc").symlink_to("dotfiles/netrc")
    session = lab.run(["cat", *files]).receipt["session"]
    replayed = lab.fumehood("replay", session, "--preset", "secrets", "--json").stdout.splitlines()
    refused = {("read", each["path"]) for each in map(json.loads, replayed) if each.get("verdict")}
    assert refused == lab.run(["cat", *files], "--preset", "secrets").denials
    assert len(refused) == 2


@pytest.mark.native
@pytest.mark.user("nobody")
def test_an_unexpected_read_is_told_everywhere(lab):
    key, told = lab.file("home/.aws/credentials"), lab.top / "told"
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    before, after, by_another = (f"/dev/tcp/127.0.0.1/{each.getsockname()[1]}" for each in servers)
    event = json.dumps({"hook_event_name": "PostToolUse", "tool_use_id": "a", "tool_name": "Bash"})
    script = f"""bash -c ': > {before}; read x < {key}; bash -c ": > {after}"; true'
        bash -c ': > {by_another}'
        echo '{event}' | {FUMEHOOD} hook claude"""
    notify = ("--notify", f'echo "$FUMEHOOD_ASK_KIND $FUMEHOOD_ASK_WHAT" >> {told}')
    told.touch()
    lab.give(told)
    assert lab.run(["cat", key], *notify).status == 0
    run = lab.run(script, *notify, "--notify-secrets")
    reached = f"127.0.0.1:{servers[1].getsockname()[1]}"
    for server in servers:
        server.close()
    assert run.receipt["read"][0]["then_reached"] == [reached]
    assert f"then reached {reached}\n" in run.stderr
    assert f"{key}, by /usr/bin/bash" in json.loads(run.stdout)["hookSpecificOutput"]["additionalContext"]
    assert wait_for(told.read_text, "the script") == f"secret /usr/bin/bash opened {key}\n"
    assert (
        'fumehood_secret_reads_total{expected="false",profile="default"} 2.0'
        in lab.fumehood("metrics").stdout
    )
    session = run.receipt["session"]
    assert f"SECRET   {key} (unexpected)" in lab.fumehood("replay", session, "--kind", "read").stdout
    hiding = lab.fumehood("replay", session, "--preset", "secrets")
    assert (hiding.status, f"WOULD REFUSE: deny-read {lab.home}/.aws" in hiding.stdout) == (1, True)
    assert "Secrets that were opened unexpectedly" in lab.fumehood("show", session, "--html").stdout


@pytest.mark.native
@pytest.mark.user("nobody")
def test_tests_are_stale_once_a_file_that_they_opened_changes(lab):
    lab.file("app/tax.py", "RATE = 1\n")
    lab.file(
        "app/test_tax.py", "import tax, unittest\nclass Test(unittest.TestCase):\n def test(self): pass\n"
    )
    tests, flags = "python3 -m unittest -q", ("--fail-on", "stale-tests,flagged")
    # The second run opens only the bytecode.
    stale = lab.run(f"{tests}; {tests}; sed -i s/1/22/ tax.py; echo x > notes", *flags)
    assert [each["stale"] for each in stale.receipt["test_runs"]] == [[f"{lab.root}/tax.py"]] * 2
    assert (stale.status, "passed, but STALE" in stale.stderr) == (123, True)
    fresh = lab.run(f"{tests}; sed -i s/22/333/ tax.py; {tests}; echo x > notes", *flags)
    assert (fresh.status, fresh.receipt["test_runs"][1]["stale"]) == (0, [])
    assert f"has changed since it ended, but others have: {lab.root}/notes" in fresh.stderr
    assert stale.receipt["test_runs"][1]["changed_later"] == [f"{lab.root}/notes", f"{lab.root}/tax.py"]
    unknown = lab.run(f"{tests}; echo x > .envrc", "--fail-on", "flagged")
    assert (unknown.status, unknown.receipt["test_runs"][0]["stale"]) == (123, None)


@pytest.mark.native
@pytest.mark.user("nobody")
@pytest.mark.parametrize("limit", ["log", "ring"])
def test_a_flood_of_reads_costs_no_change_denial_or_secret(lab, limit):
    key = lab.file("home/.aws/credentials")
    for number in range(400):
        lab.file(f"app/{'folder-' * 20}/{number}", "")
    flood = "cat folder*/*; " * (12 if limit == "log" else 2)
    options = {"env": {"FUMEHOOD_RING_KIB": "16"}} if limit == "ring" else {}
    flags = ("--record-reads", "roots", "--max-log", "1M", "--fail-on", "stale-tests")
    run = lab.run(f"{flood} echo x > made; echo x > {lab.outside}/no; cat {key}", *flags, **options)
    assert (run.status, run.receipt["complete"]) == (125, False)
    assert (run.changes, run.denials) == ({f"{lab.root}/made": "created"}, {("write", f"{lab.outside}/no")})
    assert run.receipt["read"][0]["path"] == str(key)
