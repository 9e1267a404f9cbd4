"""A live session whose shell runs what a test types, one command at a time."""

import itertools
import shlex
import subprocess

from tests.approvals.person import settle, waiting
from tests.gateways.real_engine import CLIENT_ENVIRONMENT
from tests.lab import Run, wait_for
from tests.machine import PATIENCE


class Agent:
    def __init__(self, lab, engine, *rules, environment=CLIENT_ENVIRONMENT):
        self.lab, self._numbers = lab, itertools.count()
        self._results = lab.folder("results")
        # Cheaper to watch than `asks list`, which takes seconds under emulation.
        self._notices = lab.file("notices", "")
        self.decisions = []
        rules = rules or ("--deny-read", lab.root / "private")
        flags = ("--docker", engine.socket, "--allow-write", self._results, *rules)
        notify = ("--notify", f"echo $FUMEHOOD_ASK_ID >>{self._notices}")
        self._client = lab.start(["sh"], *flags, *notify, stdin=subprocess.PIPE, env=environment)
        self.run("true")
        self.session = lab.json("inspect", "last")["session"]

    def run(self, script):
        """It must not ask."""
        result, asks = self.run_and_settle(script, "refuse")
        assert not asks, f"`{script}` asked: {[each['what'] for each in asks]}"
        return result

    def output(self, script):
        result = self.run(script)
        assert result.status == 0, result.stdout + result.stderr
        return result.stdout

    def run_and_settle(self, script, verb, meanwhile=lambda: None):
        """The result, and the asks that it took. `meanwhile` is called while each one waits."""
        stem, asks = self._results / str(next(self._numbers)), []
        out, err, status = (stem.with_suffix(suffix) for suffix in (".out", ".err", ".status"))
        line = f"sh -c {shlex.quote(script)} </dev/null >{out} 2>{err}; echo $? >{status}"
        print(line, file=self._client.stdin, flush=True)

        def has_ended():
            assert self._client.poll() is None, self._client.stderr.read()
            return status.exists() and status.read_text()

        while wait_for(lambda: self._unsettled() or has_ended(), f"`{script}`") and self._unsettled():
            for ask in waiting(self.lab, self._unsettled()):
                try:
                    meanwhile()
                finally:
                    settle(self.lab, verb, ask["id"])
                    self.decisions.append((ask["id"], f"{verb}d"))
                asks.append(ask)
        return Run(int(status.read_text()), out.read_text(), err.read_text()), asks

    def _unsettled(self):
        return len(self._notices.read_text().split()) - len(self.decisions)

    def end(self):
        """The receipt, as text and as JSON."""
        _, self.errors = self._client.communicate(timeout=PATIENCE)
        assert self._client.returncode == 0 and "Traceback" not in self.errors, self.errors
        return self.lab.fumehood("show", self.session).stdout, self.lab.json("show", self.session)
