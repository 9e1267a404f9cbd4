"""action.yml, as linters see it and as a stand-in for the runner runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import unpacked
from tests.ci.runner import ACTION, Runner, commands_in
from tests.formats import CHECKOUT

pytestmark = pytest.mark.native


@pytest.mark.user("member")
def test_it_runs_the_command_writes_the_summary_keeps_the_bundle_and_fails(lab):
    runner, evidence = Runner(lab), lab.outside / "ran-outside"
    injected = f'$(touch {evidence}) `touch {evidence}` "; touch {evidence}'
    inputs = {
        "install": "false",
        "run": f"echo '::set-output name=seal::forged'; env >made; touch {lab.outside}/a || true",
        "options": f"--backend {lab.backend}\n\n  --label=note={injected}\r\n",
    }
    status, outputs = runner.use(inputs, lab.as_member())
    assert status == 123, runner.output
    assert os.listdir(lab.outside) == [] and "hush" not in (lab.root / "made").read_text()
    assert commands_in(runner.output) == ["stop-commands"]
    assert re.search("::stop-commands::(.*)", runner.output)[1] not in (lab.root / "made").read_text()
    assert runner.summary.startswith("### Fumehood: FAILED") and outputs["seal"] in runner.summary
    assert runner.uploads == [{"name": "fumehood-record", "path": outputs["bundle"]}]
    assert lab.fumehood("verify", outputs["bundle"], "--seal", outputs["seal"]).status == 0
    assert lab.json("show", outputs["session"])["labels"]["note"].startswith("$(touch")

    assert runner.use(inputs | {"fail-on": ""}, lab.as_member())[0] == 0
    status, outputs = runner.use(inputs | {"fail-on": f"$(touch {evidence})"}, lab.as_member())
    assert (status, outputs["bundle"], evidence.exists()) == (125, "", False)
    assert "still stopped" not in commands_in(runner.output)


def test_no_input_becomes_shell_code():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    line = [Path(sys.executable).with_name("zizmor"), "--offline", "--format=json", CHECKOUT / "action.yml"]
    findings = json.loads(subprocess.run(line, capture_output=True).stdout)
    # GitHub's own action is named by its major version.
    assert {each["ident"] for each in findings} <= {"unpinned-uses"}


@pytest.mark.long
def test_actionlint_passes_the_guides_workflow_and_shellcheck_the_scripts(tmp_path):
    tools = unpacked.folder("actionlint") / "bin"
    if not tools.exists():
        pytest.skip("needs actionlint from conda-forge: install micromamba, and run `make test-long`")
    workflow = re.search(r"```yaml\n(.*?)```", (CHECKOUT / "docs/guides/ci.md").read_text(), re.DOTALL)[1]
    for folder in (".git", ".github/workflows", "fumehood"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(CHECKOUT / "action.yml", tmp_path / "fumehood")
    file = tmp_path / ".github/workflows/agent.yml"
    for text, status in ((workflow, 0), (workflow.replace("fail-on:", "fail-when:"), 1)):
        file.write_text(re.sub(r"OWNER/fumehood@\S+", "./fumehood", text))
        assert subprocess.run([tools / "actionlint"], cwd=tmp_path).returncode == status
    assert subprocess.run([tools / "shellcheck", *CHECKOUT.glob("deploy/github/*.sh")]).returncode == 0


@pytest.mark.long
@pytest.mark.user("root")
def test_it_installs_fumehood(lab):
    runner = Runner(lab)
    runner.path = lab.environment["PATH"]
    # pip's own settings, such as its index.
    settings = {name: value for name, value in os.environ.items() if re.match("PIP_|SSL_|HOME$", name)}
    status, outputs = runner.use(
        {"run": "command -v fumehood"}, FUMEHOOD_PREFIX=str(lab.top / "opt"), **settings
    )
    assert status == 0 and f"{lab.top}/opt/command/fumehood" in runner.output, runner.output
    assert lab.fumehood("verify", outputs["bundle"]).status == 0
