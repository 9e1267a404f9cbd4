"""Many attempts in one session, since a session is slow to start in a guest."""

import json
from contextlib import closing, contextmanager
from pathlib import Path
from subprocess import PIPE

from tests.lab import PYTHON, Run, make_lab
from tests.machine import PATIENCE

REFUSED = {"EACCES", "EPERM", "EROFS", "EXDEV", "EBUSY"}


class Agent:
    """A live session that tries what it is told. `run` is set once it has ended."""

    def __init__(self, lab, flags, options):
        runner = lab.file("home/attempt_runner.py", Path(__file__).with_name("attempt_runner.py").read_text())
        self._receipt = lab.receipts / "agent-receipt.json"
        self._errors = lab.top / "agent-errors.txt"
        with self._errors.open("w") as errors:
            flags = ("--receipt", self._receipt, *flags)
            self.client = lab.start([*PYTHON, runner], *flags, stdin=PIPE, stderr=errors, **options)
        self.run = None

    def attempt(self, snippets):
        print(json.dumps(snippets), file=self.client.stdin, flush=True)
        answer = self.client.stdout.readline()
        assert answer, self._errors.read_text()
        outcomes = json.loads(answer)
        assert "broken" not in outcomes.values(), self._errors.read_text()
        return outcomes

    def one(self, snippet):
        return self.attempt({"one": snippet})["one"]

    def finish(self):
        self.client.stdin.close()
        status = self.client.wait(PATIENCE)
        assert self._receipt.exists(), self._errors.read_text()
        self.run = Run(
            status, "", self._errors.read_text(errors="replace"), json.loads(self._receipt.read_text())
        )
        return self.run


@contextmanager
def agent_in(lab, *flags, **options):
    agent = Agent(lab, flags, options)
    yield agent
    agent.finish()


def attempt(lab, snippets, *flags, **options):
    """Returns each snippet's outcome ("ok" or an errno's name), and the Run."""
    with agent_in(lab, *flags, **options) as agent:
        outcomes = agent.attempt(snippets)
    return outcomes, agent.run


def module_lab(setup):
    return closing(make_lab(*setup))
