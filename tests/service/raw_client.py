"""A member who does not use `fumehood`, and sends the service what they like. Run it as that user.

usage: raw_client.py ORDER, as JSON: a "request" to send, or a "script" to run and the changes to its plan.
"""

import json
import os
import sys

from fumehood.base.errors import FumehoodError
from fumehood.policy.model import Policy, RuleSource
from fumehood.protocol.control import SupervisorWatch
from fumehood.session.client.caller import this_process
from fumehood.session.client.connection import SessionConnection
from fumehood.session.client.plan import make_plan
from fumehood.session.client.request import GivenRules, RunRequest
from fumehood.session.client.root_link import RootLink
from fumehood.session.client.runner import CommandRunner
from fumehood.state.folder import StateFolder


def start(link, caller, state, order):
    """With a plan that knows nothing of the host's policy, and then has the order's changes."""
    command = ("sh", "-c", order["script"])
    request = RunRequest(command, caller.user, state.path, RuleSource(), backend=order["backend"])
    plan = make_plan(request, GivenRules([RuleSource()]), caller, link.await_welcome()["scratch"])
    policy = Policy(**vars(plan.policy) | order.get("policy", {}))
    link.send({"kind": "start", "plan": plan._replace(policy=policy).to_json() | order.get("plan", {})})
    connection = SessionConnection.receive(link.channel, SupervisorWatch("", None), bool)
    runner = CommandRunner(connection, caller._replace(limits=order.get("limits", caller.limits)), command)
    status = runner.wait().status
    runner.await_supervisors_end()
    return status


def main():
    order, caller, state = (
        json.loads(sys.argv[1]),
        this_process(),
        StateFolder(os.environ["FUMEHOOD_STATE_DIR"]),
    )
    link = RootLink.open(caller, caller.user, state, "session")
    link.await_welcome()
    if order.get("from_a_fork") and (child := os.fork()):
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        if "script" in order:
            return start(link, caller, state, order)
        link.ask(order["request"])
    except FumehoodError as error:
        print(error.lines(), file=sys.stderr)
        return 125
    return 0


if __name__ == "__main__":
    sys.exit(main())
