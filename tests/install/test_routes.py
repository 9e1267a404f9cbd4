"""Each way to install gives a whole, working fumehood that needs neither its sources nor a compiler."""

import json
import re
import tempfile
from pathlib import Path

import pytest

from fumehood.enforce.resolve.host_defaults import PACKAGES
from tests import machine
from tests.install.routes import REPO, ROUTES, SOURCE_FOLDERS, install
from tests.lab import Lab

pytestmark = [pytest.mark.native, pytest.mark.privileged]


@pytest.fixture(
    scope="module",
    params=[pytest.param(route, marks=[] if route == "wheel" else pytest.mark.long) for route in ROUTES],
)
def venv(request):
    with tempfile.TemporaryDirectory(prefix="fhtest-install-") as folder:
        top = Path(folder).resolve()
        top.chmod(0o755)
        yield install(request.param, top)


@pytest.fixture
def site(venv):
    (folder,) = venv.glob("lib/python*/site-packages")
    return folder


@pytest.fixture
def nobodys_lab():
    lab = Lab(machine.backends()[0], "nobody")
    yield lab
    lab.close()


def test_it_holds_every_module_and_object_and_no_more(site):
    modules = {path for folder in SOURCE_FOLDERS.values() for path in (REPO / folder).rglob("*.py")}
    for folder in (
        "api",
        "cli/report/assets",
        "cli/completion/scripts",
        "cli/agent/plugins",
        "cli/watch",
        "policy/sources/presets",
    ):
        modules |= {path for path in (REPO / folder).iterdir() if path.is_file()}
    objects = {f"probes/{source.stem}.o" for source in REPO.glob("probes/bpf/*.bpf.c")}
    package = site / "fumehood"
    files = {path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"}
    assert objects
    assert {str(path.relative_to(package)) for path in files} == objects | {
        str(path.relative_to(REPO)) for path in modules
    }


def test_it_brings_no_compiler_and_no_bare_names(site):
    names = {path.name for path in site.iterdir()}
    assert names.isdisjoint({"ziglang", "tests", "demo", "benchmarks", *SOURCE_FOLDERS.values()})


def test_the_objects_hold_no_path_of_the_build_machine(site, venv):
    places = "|".join(map(re.escape, [str(venv.parent), tempfile.gettempdir(), str(Path.home())]))
    telltale = re.compile(rf"(?:{places})/[ -~]*|[ -~]*(?:site-packages|ziglang/)[ -~]*".encode())
    objects = list(site.glob("fumehood/probes/*.bpf.o"))
    assert objects
    for path in objects:
        code = path.read_bytes()
        assert code.startswith(b"\x7fELF")
        assert telltale.findall(code) == []


def test_a_session_refuses_one_write_and_allows_its_twin(venv, nobodys_lab):
    lab = nobodys_lab
    forbidden, allowed, receipt = lab.outside / "new", lab.root / "new", lab.top / "receipt.json"
    command = ["/bin/sh", "-c", f"echo no > {forbidden}; echo yes > {allowed}"]
    arguments = lab.run_line(command, "--receipt", receipt)[1:]
    # With only the venv on PATH, no compiler can be found.
    run = lab.call(venv / "bin/fumehood", *arguments, env={"PATH": str(venv / "bin")})
    assert run.status == 0, run.stderr
    assert not forbidden.exists()
    assert allowed.read_text() == "yes\n"
    run.receipt = json.loads(receipt.read_text())
    assert run.denials == {("write", str(forbidden))}
    assert run.changes == {str(allowed): "created"}
    assert run.receipt["complete"]


def test_it_works_with_a_python_that_was_built_for_an_old_glibc(venv, site, nobodys_lab, request):
    """Such a build lacks these functions, and its closerange tries every number up to the limit."""
    lacks = "os.pidfd_open, os.memfd_create, os.copy_file_range, os.closerange, signal.pidfd_send_signal"
    patch = site / "old_glibc.pth"
    patch.write_text(f"import os, signal; vars(os).get('closerange') and exec('del {lacks}')\n")
    request.addfinalizer(patch.unlink)
    lab = nobodys_lab
    assert lab.call(venv / "bin/python", "-I", "-c", "import os; os.pidfd_open").status == 1
    arguments = lab.run_line(["/bin/sh", "-c", "sleep 600 & echo yes > new"], "--receipt", "-")[1:]
    run = lab.call(venv / "bin/fumehood", *arguments)
    assert run.status == 0, run.stderr
    run.receipt = json.loads(run.stdout)
    assert run.changes == {str(lab.root / "new"): "created"}
    assert run.receipt["complete"]


def test_the_guard_of_the_installation_knows_every_package():
    assert sorted(PACKAGES) == sorted(SOURCE_FOLDERS.values())
