"""A session's rules and record are its own."""

import os
import shutil
import subprocess

from tests.conformance.attempts import agent_in
from tests.lab import make_lab


def test_two_sessions_and_a_bystander_do_not_meet(lab, setup):
    other = make_lab(*setup)
    other.environment, other.state = lab.environment, lab.state
    touch = os.path.realpath(shutil.which("touch"))
    try:
        with agent_in(lab, "--deny-exec", touch) as first, agent_in(other) as second:
            for agent, name, own, theirs in ((first, "first", lab, other), (second, "second", other, lab)):
                outcomes = agent.attempt(
                    {
                        "own": f"put('{own.root}/{name}')",
                        "theirs": f"put('{theirs.root}/{name}')",
                        "touch": f"become('{touch}', '{name}-touched')",
                    }
                )
                allowed = {attempt for attempt, outcome in outcomes.items() if outcome == "ok"}
                assert allowed == ({"own"} if agent is first else {"own", "touch"})
            marks = [folder / "bystander" for folder in (lab.root, lab.outside, other.root)]
            subprocess.run([touch, *marks], check=True, **lab.as_user())
        assert sorted(os.listdir(lab.root)) == ["bystander", "first"]
        assert sorted(os.listdir(other.root)) == ["bystander", "second", "second-touched"]
        assert first.run.changes.keys() == {f"{lab.root}/first"}
        assert second.run.changes.keys() == {f"{other.root}/second", f"{other.root}/second-touched"}
        assert first.run.denials == {("write", f"{other.root}/first"), ("exec", touch)}
        assert second.run.denials == {("write", f"{lab.root}/second")}
        logs = [log.read_text() for log in lab.state.glob("sessions/*/effects.jsonl")]
        assert len(logs) == 2 and "bystander" not in "".join(logs)
    finally:
        other.close()
