"""For random policies and paths, `policy check` and the kernel give the same answer."""

import json
import os
import random
import shutil

import pytest

from tests import machine
from tests.conformance.attempts import REFUSED, attempt

NAMES = ("a", "ab", "a b", "é", ".k")
WILDCARDS = ("*", "**", "**", "a*", "*b", ".*")
LEAVES = ("file", "x.key", "program", "socket", "new", "new.key")
# The installed command's own entry point, once for each question: a new process each would take minutes.
ASK = """
import contextlib, io, json, sys
from fumehood.cli.main import main
answers = []
for words in json.load(sys.stdin):
    sys.argv[1:] = words
    sys.stdout = io.TextIOWrapper(captured := io.BytesIO())
    answers.append([main(), json.loads(captured.getvalue())])
json.dump(answers, sys.__stdout__)
"""


def plant(lab, rng):
    folders = {"tree"}
    while len(folders) < 12:
        folders.add(f"{rng.choice(sorted(folders))}/{rng.choice(NAMES)}")
    for folder in sorted(folders):
        lab.file(f"{folder}/file")
        lab.file(f"{folder}/x.key")
        lab.file(f"{folder}/program", "#!/bin/sh\n", 0o755)
        lab.listen(lab.top / folder / "socket")
    return [str(lab.top / folder) for folder in sorted(folders)]


def random_flags(rng, folders):
    def path(leaves=LEAVES):
        return rng.choice(folders[1:]) + rng.choice(["", *(f"/{leaf}" for leaf in leaves)])

    def pattern():
        names = rng.choices([*NAMES, *WILDCARDS], k=rng.randint(0, 2))
        return "/".join(
            [rng.choice([":roots", *folders]), *names, rng.choice(["*.key", "file", "pro*", "n*w"])]
        )

    flags = [word for root in rng.sample(folders, 2) for word in ("--root", root)]
    makers = {
        "--allow-write": lambda: path(["file", "new"]),
        "--deny-write": lambda: rng.choice([path, pattern, pattern])(),
        "--deny-read": lambda: rng.choice([lambda: f"{rng.choice(folders)}/{rng.choice(LEAVES)}", pattern])(),
        "--allow-socket": lambda: path(["socket"]),
        "--deny-socket": lambda: path(["socket"]),
        "--deny-exec": lambda: path(["program"]),
    }
    for flag, make in makers.items():
        flags += [word for _ in range(rng.randint(1, 3)) for word in (flag, make())]
    return flags


def random_question(rng, folders):
    folder = rng.choice(folders)
    action, leaf, snippet = rng.choice(
        [
            *(
                ("write", leaf, "os.close(os.open({!r}, os.O_WRONLY | os.O_CREAT))")
                for leaf in LEAVES[:2] + LEAVES[4:]
            ),
            *(("read", leaf, "get({!r})") for leaf in LEAVES[:3]),
            ("exec", "program", "become({!r})"),
            ("connect", "socket", "connect({!r})"),
        ]
    )
    return action, f"{folder}/{leaf}", snippet


@pytest.mark.user("nobody")
@pytest.mark.parametrize("seed", range(2 if machine.GUEST else 12))
def test_the_check_and_the_kernel_agree(lab, seed):
    rng = random.Random(f"{seed} {machine.GUEST}")
    folders = plant(lab, rng)
    flags = random_flags(rng, folders)
    questions = sorted({random_question(rng, folders) for _ in range(40 if machine.GUEST else 100)})
    lines = [["policy", "check", *flags, "--backend", lab.backend, "--json", *each[:2]] for each in questions]
    python = os.path.join(os.path.dirname(shutil.which(machine.FUMEHOOD)), "python")
    asked = lab.call(python, "-c", ASK, input=json.dumps(lines), **lab.as_user())
    assert asked.status == 0, asked.stderr
    outcomes, run = attempt(lab, {f"{a} {path}": code.format(path) for a, path, code in questions}, *flags)
    recorded = {(each["kind"], each["target"]): each["rule"] for each in run.receipt["denied"]}

    for (action, path, _), (status, answer) in zip(questions, json.loads(asked.stdout), strict=True):
        outcome = outcomes[f"{action} {path}"]
        assert outcome in ("ok", "ECONNREFUSED", *REFUSED), (action, path, flags)
        if status == 2:
            assert lab.backend == "namespace"
            assert answer["gap"]["code"] in run.gaps
            continue
        assert (outcome == "ok") == (status == 0) == answer["allowed"], (answer, outcome, flags)
        if not answer["allowed"] and action in ("write", "read"):
            assert recorded[action, path] == answer["rule"], (answer, flags)
    assert {"ok"} < set(outcomes.values())
