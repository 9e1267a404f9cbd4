"""Real toolchains, with no network: each one's hint names `--preset dev`, and under that it just works."""

import ctypes
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.lab import SYSTEM_PATH
from tests.policy.hint_following import as_user, follow, hints_of

pytestmark = [pytest.mark.long, pytest.mark.native, pytest.mark.user("nobody")]

_FROM_NPM = {
    "pnpm10@npm:pnpm@10.33.0": ("pnpm", "pnpm10/bin/pnpm.cjs"),
    "@pnpm/exe.linux-x64@12.26.0": ("pnpm12", "@pnpm/exe.linux-x64/pnpm"),
    "yarn@1.22.22": ("yarn", "yarn/bin/yarn.js"),
    "@oven/bun-linux-x64-baseline@1.4.5": ("bun", "@oven/bun-linux-x64-baseline/bin/bun"),
}
_BUILDS = {
    "go": "go build -o built main.go",
    "uv": "uv venv -q --clear -p /usr/bin/python3; uv pip install --offline dep-1-py3-none-any.whl",
    "npm": "npm install --offline --no-audit --no-update-notifier",
    "pnpm": "pnpm install --offline",
    "yarn": "yarn install --offline",
    "bun": "bun install",
    "ccache": "ccache gcc -c main.c",
}
_NEW_NETWORK = 0x40000000
_OFFLINE = {"preexec_fn": lambda: ctypes.CDLL(None).unshare(_NEW_NETWORK) and os._exit(1)}


@pytest.fixture(scope="module")
def tools():
    """Kept beside the test environment, where an ordinary user can run them."""
    top = Path(sys.prefix).with_name("toolchains")
    if not (top / "bin/uv").exists():
        npm = ["npm", "install", "--prefix", top, "--ignore-scripts", "--no-audit", "--no-fund", *_FROM_NPM]
        for line in (npm, [sys.executable, "-m", "pip", "install", "-q", "--target", top, "uv==0.12.21"]):
            subprocess.run(line, check=True, umask=0o022)
    places = {name: top / "node_modules" / path for name, path in _FROM_NPM.values()}
    for name, place in (places | {name: shutil.which(name) for name in ("go", "ccache")}).items():
        assert place, f"install {name}, as `make test-long` does"
        (top / "bin" / name).unlink(missing_ok=True)
        (top / "bin" / name).symlink_to(place)
    return top / "bin"


@pytest.fixture
def project(lab, tools):
    lab.environment["PATH"] = f"{tools}:{SYSTEM_PATH}"
    lab.folder("home/.cache")
    lab.file("app/main.go", "package main\n\nfunc main() {}\n")
    lab.file("app/main.c", "int x;\n")
    lab.file("app/package.json", '{"name": "app", "dependencies": {"dep": "file:dep.tgz"}}')
    lab.file("app/package/package.json", '{"name": "dep", "version": "1.0.0"}')
    as_user(lab, "tar czf dep.tgz package; rm -r package")
    with zipfile.ZipFile(lab.root / "dep-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("dep.py", "")
        wheel.writestr("dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n")
        wheel.writestr("dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("dep-1.dist-info/RECORD", "")
    return lab


def needed(run):
    return [hint for hint in hints_of(run) if not hint.startswith("no need")]


@pytest.mark.parametrize("tool", _BUILDS)
def test_the_hint_names_the_preset_under_which_it_works(project, tool):
    command = ["sh", "-ec", _BUILDS[tool]]
    hints = needed(project.run(command, **_OFFLINE))
    assert hints == ["allow it with --preset dev"]
    run = project.run(command, *follow(project, hints[0]), **_OFFLINE)
    assert (run.status, needed(run)) == (0, []), run.stderr
    assert "hardlink" not in run.stderr and not [*project.root.rglob(".pnpm-store")]


@pytest.mark.parametrize("pnpm", ["pnpm", "pnpm12"])
def test_pnpm_goes_on_with_the_store_that_it_used_outside(project, pnpm):
    project.environment["PNPM_HOME"] = str(home := project.folder("home/my-pnpm"))
    as_user(project, f"unshare -Ucn {pnpm} install --offline")
    shutil.rmtree(f"/tmp/pnpm-store-operation-locks-{project.uid}", ignore_errors=True)
    script = f"{pnpm} add --offline other@file:dep.tgz && ! touch {home}/planted"
    run = project.run(script, "--preset", "dev", **_OFFLINE)
    assert run.status == 0, run.stdout + run.stderr
    assert (project.root / "node_modules/other").exists() and not (home / "planted").exists()
