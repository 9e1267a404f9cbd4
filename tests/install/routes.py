"""The ways to install the package. Each builds in a fresh copy of the checkout, as a user's would."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
SOURCE_FOLDERS = tomllib.loads((REPO / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
_BUILD_PRODUCTS = ("__pycache__", "*.bpf.o", "*.egg-info", "build", "dist", ".*_cache", ".hypothesis")
_SECONDS_TO_BUILD = 600


def call(*command, cwd):
    """In the caller's environment, which tells pip where its index is."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("GIT_", "PYTHON"))}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=environment,
        umask=0o022,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_SECONDS_TO_BUILD,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def pip(*arguments, cwd):
    call(sys.executable, "-m", "pip", *arguments, cwd=cwd)


def copy_checkout(target):
    shutil.copytree(REPO, target, ignore=shutil.ignore_patterns(".git", ".venv", *_BUILD_PRODUCTS))


def from_folder(checkout):
    """An earlier build has left a module behind, which must not be installed."""
    stale = checkout / "build/lib/fumehood/cli/since_deleted.py"
    stale.parent.mkdir(parents=True)
    stale.touch()
    return "."


def from_wheel(checkout):
    pip("wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=checkout)
    (wheel,) = checkout.glob("dist/*.whl")
    return wheel


def from_sdists_wheel(checkout):
    """`build` makes the sdist, and then the wheel from that alone."""
    tools = checkout.with_name("tools")
    pip("install", "--target", tools, "build", cwd=checkout)
    call("env", f"PYTHONPATH={tools}", sys.executable, "-m", "build", cwd=checkout)
    assert any(checkout.glob("dist/*.tar.gz"))
    (wheel,) = checkout.glob("dist/*.whl")
    return wheel


def from_git(checkout):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for step in (("init",), ("add", "."), ("commit", "--no-verify", "-m", "Start")):
        call(*git, *step, cwd=checkout)
    return f"git+{checkout.as_uri()}"


# Each prepares the copy, and returns what follows `pip install`.
ROUTES = {"folder": from_folder, "wheel": from_wheel, "sdist": from_sdists_wheel, "git": from_git}


def install(route, top):
    """Returns a new venv. The sources that it came from are gone."""
    checkout, venv = top / "checkout", top / "venv"
    copy_checkout(checkout)
    requirement = ROUTES[route](checkout)
    call("/usr/bin/python3", "-m", "venv", "--without-pip", venv, cwd=top)
    pip("--python", venv / "bin/python", "install", requirement, cwd=checkout)
    shutil.rmtree(checkout)
    return venv
