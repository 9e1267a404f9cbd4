"""Real SSH agents, where desktops put them. Each allowed one is reached, and no socket beside it."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.conformance.attempts import agent_in
from tests.conformance.disk import mounted
from tests.lab import wait_for

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

# ssh-add exits with 1 if the agent has no key, and with 2 if it reaches none.
ASK = "os.environ['SSH_AUTH_SOCK'] = '{}'; os.close(2); become('/usr/bin/ssh-add', '-l')"
ANSWERED = "EPERM"


class Desktop:
    def __init__(self, lab, stack, filesystem):
        self._lab, self._agents, self.filesystem = lab, {}, filesystem
        self.runtime = lab.folder("runtime")
        stack.enter_context(mounted("-t", filesystem, "-o", "mode=700", "test", self.runtime))
        lab.give(self.runtime)
        self.in_tmp = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ssh-fhtest", dir="/tmp")))
        lab.give(self.in_tmp)
        stack.callback(lambda: [self.stop(path) for path in list(self._agents)])

    def start(self, path):
        self._lab.folder(path.parent).chmod(0o700)
        line = ["ssh-agent", "-D", "-a", path]
        self._agents[path] = subprocess.Popen(line, stdout=subprocess.PIPE, **self._lab.as_user())
        assert self._agents[path].stdout.readline()

    def stop(self, path):
        with self._agents.pop(path) as process:
            process.terminate()

    def link(self, path, target):
        self._lab.folder(path.parent)
        path.symlink_to(target)
        self._lab.give(path)
        return path


@pytest.fixture
def desktop(lab, request):
    with ExitStack() as stack:
        yield Desktop(lab, stack, getattr(request, "param", "tmpfs"))


def reached(agent, paths):
    outcomes = agent.attempt({str(path): ASK.format(path) for path in paths})
    return {path for path in paths if outcomes[str(path)] == ANSWERED}


# On ramfs a barrier is an overlay, as it is on tmpfs before Linux 6.3.
@pytest.mark.parametrize(
    ("desktop", "private"),
    [("tmpfs", False), ("ramfs", False), ("tmpfs", True)],
    ids=["shared", "overlay", "private-tmp"],
    indirect=["desktop"],
)
def test_an_allowed_agent_is_reached_and_nothing_beside_it(lab, desktop, private):
    runtime, in_tmp = desktop.runtime, desktop.in_tmp
    keyring, late, granted = runtime / "keyring/ssh", runtime / "gnupg/S.gpg-agent.ssh", runtime / "more/ssh"
    agents = [keyring, runtime / "gcr/ssh", runtime / "openssh_agent", in_tmp / "agent.1"]
    agents += [lab.home / ".1password/agent.sock"]
    for path in (*agents, granted):
        desktop.start(path)
    links = [
        desktop.link(runtime / "vscode-ssh-auth-sock", agents[3]),
        desktop.link(lab.home / ".ssh/agent.sock", desktop.link(in_tmp / "hop", keyring)),
    ]
    to_grant = desktop.link(in_tmp / "granted", granted)
    siblings = [runtime / "bus", *(path.with_name("control") for path in (*agents, granted))]
    listeners = [lab.listen(path) for path in siblings]
    allowed = {*agents, *links}
    flags = [each for path in (*agents[1:3], agents[4], links[1], late) for each in ("--allow-socket", path)]
    flags += ["--preset", "dev"] if private else ["--allow-socket", links[0]]
    environment = {"XDG_RUNTIME_DIR": str(runtime), "SSH_AUTH_SOCK": str(links[0])}

    with agent_in(lab, *flags, env=environment) as agent:
        assert reached(agent, [*allowed, late, granted, to_grant]) == allowed
        desktop.start(late)
        run = lab.fumehood("grant", "last", "--allow-socket", to_grant)
        assert run.status == 0, run.stderr
        assert reached(agent, [granted, to_grant]) == {granted, to_grant}
        allowed |= {late, granted, to_grant}
        for is_folder_new in (False, True):
            wait_for(lambda: reached(agent, allowed) == allowed, "all agents")
            for path in (*agents, late, granted):
                desktop.stop(path)
                if is_folder_new and path == late:
                    path.parent.rmdir()
                desktop.start(path)
        wait_for(lambda: reached(agent, allowed) == allowed, "the new agents")
        others = {str(path): f"connect('{path}')" for path in siblings}
        others["chmod"] = f"os.chmod('{keyring}', 0o777)"
        assert "ok" not in agent.attempt(others).values()
    assert not any(listener.arrivals() for listener in listeners)
    if (lab.backend, desktop.filesystem) == ("namespace", "ramfs"):
        assert "stale-sealed-folders" in agent.run.gaps
    assert not agent.run.gaps & {"socket-reached", "mount-lapsed"} and not agent.run.receipt["discarded"]


def test_bringing_a_socket_in_follows_no_link_of_the_sessions(lab, desktop):
    misled, twin = desktop.runtime / "gnupg/ssh", desktop.runtime / "twin/ssh"
    kept = lab.file("app-old/ssh", "")
    flags = ("--private-tmp", "--allow-socket", misled, "--allow-socket", twin)
    with agent_in(lab, *flags, env={"XDG_RUNTIME_DIR": str(desktop.runtime)}) as agent:
        assert agent.one(f"os.symlink('{lab.outside}', '{misled.parent}')") == "ok"
        before = kept.stat()
        desktop.start(misled)
        desktop.start(twin)
        wait_for(lambda: reached(agent, [misled, twin]) == {twin}, "the agent")
        refused = lab.fumehood("grant", "last", "--allow-socket", desktop.runtime / "absent")
    assert refused.status == 2 and "Name a socket" in refused.stderr
    assert os.listdir(lab.outside) == ["ssh"] and kept.stat() == before
