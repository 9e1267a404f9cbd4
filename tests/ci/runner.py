"""A stand-in for GitHub's runner: its folders and variables, and its way with a composite action's steps."""

import os
import re
from pathlib import Path

from ruamel.yaml import YAML

from tests.formats import CHECKOUT
from tests.machine import FUMEHOOD

FILES = ("ENV", "PATH", "OUTPUT", "STATE", "STEP_SUMMARY")
TOKENS = (
    "GITHUB_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "CI_JOB_TOKEN",
    "CI_JOB_JWT",
)
ACTION = YAML(typ="safe").load(CHECKOUT / "action.yml")


def commands_in(output):
    """The names of the workflow commands that the runner would obey."""
    found, token = [], None
    for line in re.split(r"[\r\n]", output):
        if token:
            token = None if line == f"::{token}::" else token
        elif command := re.match(r"\s*::([a-z-]+).*?::(.*)", line, re.I) or re.search(
            r"##(?:vso)?\[(\S+)()", line
        ):
            found.append(command[1])
            token = command[2] if command[1] == "stop-commands" else None
    return found + ["still stopped"] * bool(token)


class Runner:
    def __init__(self, lab):
        self.lab, self.temp = lab, lab.folder("runner/_work/_temp")
        self.credentials = lab.file("runner/.credentials", "hush")
        self.output, self.summary, self.uploads = "", "", []
        self.path = f"{Path(FUMEHOOD).parent}:{lab.environment['PATH']}"

    def variables(self):
        """Each step has new files."""
        folder = "runner/_work/_temp/_runner_file_commands"
        files = {
            f"GITHUB_{name}": str(self.lab.file(f"{folder}/{name}_{os.urandom(4).hex()}", ""))
            for name in FILES
        }
        fixed = {
            "CI": "true",
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_ACTION_PATH": str(CHECKOUT),
            "PATH": self.path,
        }
        return files | fixed | dict.fromkeys(TOKENS, "hush")

    def use(self, inputs, prefix=(), **more):
        """Returns the first status that is not 0, and the action's outputs."""
        context = {
            f"inputs.{name}": inputs.get(name, each.get("default")) for name, each in ACTION["inputs"].items()
        }

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context.get(found[1], ""), text)

        def holds(term):
            name, operator, value = term.split()
            return (context.get(name, "") == value.strip("'")) == (operator == "==")

        status = 0
        for step in ACTION["runs"]["steps"]:
            terms = [each for each in step.get("if", "").split(" && ") if each]
            if (status and "always()" not in terms) or not all(
                holds(each) for each in terms if each != "always()"
            ):
                continue
            if "uses" in step:
                self.uploads.append({name: filled(value) for name, value in step["with"].items()})
                continue
            variables = self.variables() | {
                name: filled(value) for name, value in step.get("env", {}).items()
            }
            script = self.lab.file(f"runner/_work/_temp/{os.urandom(4).hex()}.sh", filled(step["run"]))
            folder = self.lab.root / filled(step.get("working-directory", "."))
            line = (*prefix, "bash", "--noprofile", "--norc", "-e", "-o", "pipefail", script)
            done = self.lab.call(*line, cwd=folder, env=variables | more, stderr=-2, timeout=600)
            status, self.output = status or done.status, self.output + done.stdout
            written = {name: Path(variables[f"GITHUB_{name}"]).read_text() for name in FILES}
            self.summary += written["STEP_SUMMARY"]
            self.path = ":".join([*written["PATH"].split(), self.path])
            for name, _, value in (each.partition("=") for each in written["OUTPUT"].splitlines()):
                context[f"steps.{step['id']}.outputs.{name}"] = value
        return status, {name: filled(each["value"]) for name, each in ACTION["outputs"].items()}
