"""Many globs hold together, and none weakens another."""

from pathlib import Path

import pytest

from benchmarks.name_globs import NAME_GLOBS
from tests.conformance.attempts import attempt
from tests.lab import PYTHON

pytestmark = pytest.mark.user("nobody")


@pytest.mark.native
def test_a_glob_whose_search_is_cut_costs_another_nothing(lab):
    for name in (".env", "notes"):
        lab.file(f"app/a/b/c/d/e/f/g/h/{name}", name)
    run = lab.run(
        "cat a/b/c/d/e/f/g/h/.env a/b/c/d/e/f/g/h/notes", "--preset", "secrets", "--deny-read", "/**/.env"
    )
    assert run.stdout == "notes"


@pytest.mark.native
def test_each_of_200_globs_holds_and_is_named(lab):
    hidden = {
        "src/my-token.txt": "*token*",
        "src/site.pem": "*.pem",
        "src/firebase-1.json": "*firebase*.json",
        "src/a-login-b.txt": "*login*.txt",
        "db-backup-1.sql": "*backup*.sql",
        "a/.config/rclone/x.conf": ".config/rclone/*.conf",
    }
    open_ = ["src/toke.n", "src/firebase-1.js", "a/.config/x.conf"]
    for name in (*hidden, *open_):
        lab.file(f"app/{name}")
    flags = [word for glob in NAME_GLOBS for word in ("--deny-read", f":roots/{glob}")]
    run = lab.run(["cat", *hidden, *open_], *flags)
    assert run.stdout == "original\n" * len(open_)
    assert {each["target"]: each["rule"] for each in run.receipt["denied"]} == {
        f"{lab.root}/{name}": f"deny-read {lab.root}/**/{glob}" for name, glob in hidden.items()
    }


@pytest.mark.native
def test_a_read_only_folder_does_not_uncover_what_lies_too_deep_to_name(lab):
    dig = "for _ in range(70): os.makedirs('d' * 250, exist_ok=True); os.chdir('d' * 250)\n"
    lab.file("app/src/notes")
    made = lab.call(*PYTHON, "-c", f"import os; os.chdir('src')\n{dig}open('.env', 'w')", **lab.as_user())
    assert made.status == 0
    snippets = {"read": f"os.chdir('src')\n{dig}get('.env')", "twin": "get('src/notes')"}
    alone, with_more = (
        attempt(lab, snippets, "--deny-read", "**/.env", *more)[0] for more in ((), ("--deny-write", "src"))
    )
    assert alone == with_more and alone["twin"] == "ok"
    assert alone["read"] == "EACCES" or lab.backend == "namespace"


@pytest.mark.native
def test_a_read_only_folder_does_not_become_one_of_libraries(lab):
    listed = lab.file("app/bin/tool", b"", 0o755)
    lab.file("app/lib/echo", Path("/bin/echo").read_bytes(), 0o755)
    flags = ("--only-exec", "sh", "--only-exec", listed, "--only-exec", "/bin/echo", "--deny-write", "lib")
    run = lab.run("/bin/echo listed; /lib/*/ld-linux* lib/echo loaded", *flags)
    assert run.stdout == "listed\n"
