"""fumehood attach"""

import argparse

from fumehood.base.files import say
from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.rule_flags import add_rule_flags, rules_in_flags
from fumehood.cli.session_flags import add_session_flags
from fumehood.policy.followed import NEED_A_START, NEVER_HELD

# These are taken only so that an error can say why they cannot hold, or since they change nothing.
_UNLISTED = (
    *NEVER_HELD,
    *NEED_A_START,
    "keep_env",
    "coarse_feedback",
    "no_saved",
    "allow_write",
    "unattended",
)
_HELPS = dict.fromkeys(_UNLISTED, argparse.SUPPRESS) | {
    "roots": "the workspace, by its path on the host; default: none",
    "presets": "the denies of %(preset_names)s",
    "timeout": "detach after this long",
}


def main(parser: Parser, invocation: Invocation) -> int:
    parser.usage = "fumehood attach --container ID | --cgroup PATH [RULES] [OPTIONS]"
    what = parser.add_mutually_exclusive_group(required=True).add_argument
    what("--container", type=not_empty, metavar="ID", help="a running container's id, or its name")
    what("--cgroup", type=not_empty, metavar="PATH", help="a cgroup's folder, as in /sys/fs/cgroup")
    add_rule_flags(parser, _HELPS)
    add_session_flags(parser)
    options = invocation.parse(parser)
    invocation.require_root()

    from fumehood.linux.identity import named_user
    from fumehood.session.client.attach import cgroup_at, cgroup_of_container
    from fumehood.session.client.launch import launch
    from fumehood.session.client.request import RunRequest
    from fumehood.session.client.root_link import RootLink

    caller, state = invocation.caller, invocation.state(options)
    folder = cgroup_at(options.cgroup) if options.cgroup else cgroup_of_container(options.container)
    request = RunRequest(
        command=("attach", *(("--cgroup", folder) if options.cgroup else ("--container", options.container))),
        owner=named_user("0"),
        state_folder=state.path,
        rules=rules_in_flags(options),
        policy_files=tuple(options.policy),
        backend=options.backend,
        name=options.name,
        profile=options.profile,
        labels=tuple(options.label),
        max_log=options.max_log,
        attached=folder,
    )
    link = RootLink.open(caller, request.owner, state, request.purpose, request.profile)
    connection, warnings = launch(request, caller._replace(descriptors={}), link)
    session = connection.session
    say(printable(f"fumehood: session {session} is attached to {folder}") + "\n")
    say("".join(f"fumehood: {printable(gap.text)}\n" for gap in warnings))
    say(f"fumehood: `fumehood show {session}` tells what it has seen; `fumehood stop {session}` detaches\n")
    print(session)
    return YES
