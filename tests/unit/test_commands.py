import os
import random
import shlex

import pytest

from fumehood.base.errors import FumehoodError
from fumehood.policy.commands import CommandRules, normal_form
from fumehood.policy.model import COMMAND_LINE, Policy

pytestmark = pytest.mark.native


def match(rule, command, names=()):
    argv = shlex.split(command) if isinstance(command, str) else command
    names = {os.path.basename(argv[0]), *names}
    rules = CommandRules(Policy(deny_commands=(normal_form(rule),)))
    found = rules.match(names, argv)
    assert found is None or rules.concerns(names)
    return found


# Each rule, with commands that it covers and commands that it leaves alone.
CASES = {
    "git push": (
        "git push; /usr/bin/git -C dir push origin; git -c a=b --no-pager push; git-push; "
        "git --git-dir=x push; git --git-dir x push; git --new x push; git --new push; env -i A=b git push",
        "git; git log push; git commit -m push; echo git push; sh -c 'git push'; bash -lc git push; "
        "git -C push status; git --no-pager log push; git pushy; git stash push; gitk push; git-log push",
    ),
    "git push --force": (
        "git push --force; git push origin main -f; git push -uf origin; git push -o -- --force",
        "git push; git push --force-with-lease; git push -- --force; git checkout --force push",
    ),
    "git push --force-with-lease": ("git push --force-with-lease=main; git push --force-w", "git push -f"),
    "git push origin main": ("git push -u origin main", "git push origin dev; git push main"),
    "git reset --hard": ("git reset HEAD~ --hard; git reset --har", "git reset --soft"),
    "rm -rf": (
        "rm -rf x; rm -r -f x; rm -fr x; rm x -Rfv; rm --recursive --force x; rm --rec -f; busybox rm -rf x",
        "rm -r x; rm -f x; rm -- -rf; rm -r -- -f; rm rf",
    ),
    "rm -rf /": ("rm -rf /; rm -fr a /", "rm -rf /tmp/a"),
    "docker rm": ("docker -H x rm a; docker -Hx rm; docker --tls rm", "docker run --rm a; docker -H rm ps"),
    "docker compose down": ("docker compose -f a.yml down; docker-compose down", "docker compose up down"),
    "kubectl delete": ("kubectl -n x delete pod; kubectl -v 3 delete", "kubectl -n delete get pod"),
    "kubectl -n prod delete": (
        "kubectl delete pod -n prod; kubectl --namespace=prod delete; kubectl delete -nprod",
        "kubectl -n dev delete; kubectl -n prod get",
    ),
    "npm publish": (
        "npm --prefix p publish; npm pub; node --title x /bin/npm publish; nodejs -r x npm-cli.js publish",
        "npm run publish; node publish; node -e npm publish; node app.js npm publish",
    ),
    "cargo publish": ("cargo +nightly publish; cargo -q publish", "cargo +nightly test publish"),
    "pip install": (
        "python3.11 -m pip install x; python -Impip install; pip3.11 -q install; python3 /bin/pip3 install",
        "python -m pip list; python -c pip install; python x.py -m pip install; pipx install; python -m",
    ),
    "python3 -m pip install": ("pip install x; python -m pip install", "python3 -m venv install"),
    "python3 -c": ("python3.11 -c 1; python3 -Ic 1", "python2 -c 1; python3 x.py"),
    "./deploy.sh prod": (
        "bash -e ./deploy.sh prod; /a/deploy.sh prod",
        "./deploy.sh dev; cat deploy.sh prod",
    ),
    "terraform apply -auto-approve": (
        "terraform -chdir=x apply --auto-approve; terraform apply -auto-approve=true",
        "terraform apply; terraform plan -auto-approve",
    ),
    "find -delete": ("find . -name x -delete", "find . -depth -ls"),
    "aws s3 rm": ("aws --profile p s3 --debug rm x", "aws s3 ls rm"),
    "curl -X POST": ("curl -X POST u; curl u -sXPOST", "curl -X GET u"),
    "docker rm -f": ("docker rm -lf a", "docker rm a"),
    "curl": ("curl; curl -s x", "curlie"),
    "git checkout --": ("git checkout -- a; git checkout old", "git switch old"),
    "git add '*'": ("git add '*'", "git add a"),
    "git '(push)'": ("git '(push)'", "git push"),
    "git (checkout -- *)": (
        "git checkout -- a b; git checkout --; env git -C dir --no-pager checkout -- .; git-checkout -- a",
        "git checkout old; git checkout -b new; git checkout --force; git checkout old -- a; git checkout",
    ),
    "git (stash)": ("git stash; git --git-dir=x stash", "git stash list; git; git -C stash"),
    "git (-c *)": ("git -c a=b log", "git switch -c new"),
    "git (push --force*)": ("git push --force; git push --force-with-lease o", "git push -f; git push"),
    "git (* main *)": ("git push o main -f", "git push o main; git main x"),
    "printenv ()": ("printenv; busybox printenv", "printenv HOME"),
    "rm (a?[b] *.c)": ("rm 'a?[b]' 'x\ny.c'", "rm axb y.c; rm 'a?[b]' y.cc"),
    "python3 (-c *)": ("python3.11 -c 1", "python3 -m pytest -c x"),
    "docker-compose (down)": ("docker compose down; docker-compose down", "docker down"),
    "npm (publish*)": ("node /usr/bin/npm publish", "npm run publish"),
}


@pytest.mark.parametrize("rule", CASES)
def test_a_rule_covers_its_command_and_no_other(rule):
    covered, spared = (each.split("; ") for each in CASES[rule])
    assert [each for each in covered if not match(rule, each)] == []
    assert [each for each in spared if match(rule, each)] == []


def test_any_name_of_the_program_counts():
    assert match("git push", "innocent push", names=["git"])
    assert match("git push", "git-push", names=["git"])
    assert not match("git push", "git-log push", names=["git"])
    assert not match("git push", "echo git push", names=["busybox"])


def test_each_exec_on_the_way_has_the_same_words():
    ways = [
        match("npm publish", "npm publish --tag x", names=["npm-cli.js"]),
        match("npm publish", "/usr/bin/env node /usr/bin/npm publish --tag x"),
        match("npm publish", "node /usr/lib/node_modules/npm/bin/npm-cli.js publish --tag x"),
    ]
    assert {each.words for each in ways} == {("npm", "publish", "--tag", "x")}


def test_a_deny_beats_an_ask_and_each_names_its_source():
    policy = Policy(
        deny_commands=("git push --force",),
        ask_commands=("git push",),
        sources={"ask-command git push": "/p"},
    )
    rules = CommandRules(policy)
    assert rules.match(["git"], ["git", "push"])[:3] == (True, "ask-command git push", "/p")
    denied = rules.match(["git"], ["git", "push", "-f"])
    assert denied[:3] == (False, "deny-command git push --force", COMMAND_LINE)


def test_other_programs_are_of_no_concern():
    assert not CommandRules(Policy(deny_commands=("git push",))).concerns(["cc1", "ls"])
    assert not CommandRules(Policy()).concerns(["git", "env"])


@pytest.mark.parametrize(
    ("rule", "open_to", "closed_to"),
    [
        ("git (push * main)", "git; git -C; git -C d push; git push o", "git log; git -C d log"),
        ("git (push o main)", "git push; git push o", "git push p; git push o main x"),
    ],
)
def test_a_cut_command_may_still_match_a_pattern(rule, open_to, closed_to):
    rules = CommandRules(Policy(deny_commands=(rule,)))
    assert all(rules.open_rule(["git"], each.split()) for each in open_to.split("; "))
    assert not any(rules.open_rule(["git"], each.split()) for each in closed_to.split("; "))


def test_normal_form():
    assert normal_form(" /usr/bin/git  ( push   -f* ) ") == "git (push -f*)"
    assert normal_form("  /usr/bin/git   'push' ") == "git push"
    assert normal_form('git commit -m "a | b"') == "git commit -m 'a | b'"


@pytest.mark.parametrize(
    "spelling",
    [
        *("", " ", "''", "git 'push", "git \\", "a | b", "a&&b", "a; b", "a > b", "a\nb", "a $(b)", "a\0"),
        *("git push *", "rm -rf ~", "rm $HOME", "--force", "A=b git", "/usr/bin/", "a" * 5000),
        *("git (a | b)", "git ('a')", "rm (~)", "rm ($A)", "git (a) b", "git a (b)", "(a)", "* (a)"),
    ],
    ids=lambda each: repr(each[:20]),
)
def test_a_rule_that_could_never_match_is_refused(spelling):
    with pytest.raises(FumehoodError):
        normal_form(spelling)


def test_any_spelling_is_refused_or_has_a_stable_form_that_matches_itself():
    chance = random.Random(1)
    pieces = [*"'\"\\|/=*é-", *" " * 8, "git", "env", "python", "rm", "push", "-m", "-c", "--", "-rf", "--a"]
    accepted = 0
    for _ in range(5000):
        try:
            form = normal_form("".join(chance.choices(pieces, k=chance.randrange(10))))
        except FumehoodError:
            continue
        accepted += 1
        assert normal_form(form) == form
        assert match(form, form), form
    assert accepted > 500


def test_global_options_and_further_arguments_change_nothing():
    chance = random.Random(2)
    options = [
        ["-C", "push"],
        ["-c", "a=b"],
        ["--no-pager"],
        ["--git-dir=log"],
        ["--work-tree", "-f"],
        ["-P"],
    ]
    for _ in range(2000):
        launcher = chance.choice([[], ["env"], ["env", "-u", "X", "A=b"]])
        before = [word for each in chance.choices(options, k=chance.randrange(5)) for word in each]
        after = chance.choices(["push", "-m", "--", "", "-", "x", "\udcff"], k=chance.randrange(5))
        subcommand = chance.choice(["push", "log"])
        argv = [*launcher, "/bin/git", *before, subcommand, *after]
        assert bool(match("git push", argv)) == (subcommand == "push"), argv


def test_the_longest_command_is_read_to_its_end():
    assert match("git push", ["git", *["--new", "x"] * 100_000, "push"])
    assert match("npm publish", ["node", *["--new", "x"] * 100_000, "npm", "publish"])
    assert not match("git (* a * a * a * b)", ["git", *["a"] * 200_000])
    assert not match("git push", ["env"] * 200_000)


def test_adding_a_rule_lets_no_command_through():
    chance = random.Random(0)
    spellings = ["npm publish", "curl -x", "git push", "rm -rf", "env -i", "node publish"]
    words = ["--new", "--new", "curl", "npm", "git", "rm", "env", "node", "publish", "push", "-rf"]
    alone = {each: CommandRules(Policy(deny_commands=(each,))) for each in spellings}
    together, refused = CommandRules(Policy(deny_commands=tuple(spellings))), 0
    launched = [["node", "--new", "curl", "npm", "publish"]]
    launched += ([chance.choice(("node", "env")), *chance.choices(words, k=6)] for _ in range(500))
    for argv in launched:
        by_one = any(rules.match(argv[:1], argv) for rules in alone.values())
        assert bool(together.match(argv[:1], argv)) == by_one, argv
        refused += by_one
    assert 10 < refused < 400
