"""The parts of the help that no parser holds. Imported only when help is printed."""

from collections.abc import Mapping

# For each command: what an example does, and its command line. A test parses each line.
EXAMPLES: dict[str, dict[str, str]] = {
    "": {
        "Run an agent in this project": "fumehood run --snapshot -- claude",
        "See what it changed": "fumehood diff last",
    },
    "run": {
        "Run an agent, so that its changes can be undone": "fumehood run --snapshot -- claude",
        "Hide secrets, and hold each push for approval": (
            "fumehood run --preset secrets --ask-command 'git push' -- make release"
        ),
        "Give it its own ports, and let your database in": (
            "fumehood run --private-net --host-port 5432 -- claude"
        ),
        "Print the receipt as JSON, after the command's output": "fumehood run --receipt - -- make test",
    },
    "attach": {
        "Record a dev container": "fumehood attach --container devbox --root ~/app",
        "Keep curl from a service": (
            "fumehood attach --cgroup /sys/fs/cgroup/system.slice/agent.service --deny-exec curl"
        ),
    },
    "show": {
        "The latest session in this project": "fumehood show here",
        "A bundle from another host, as a web page": "fumehood show incident.zip --html > report.html",
    },
    "replay": {
        "What ran, and what was refused": "fumehood replay last --kind exec --kind deny",
        "What a stricter policy would have refused": "fumehood replay last --policy strict.toml",
    },
    "verify": {"Check that a host made this bundle": "fumehood verify incident.zip --key seal.pub"},
    "export": {"Pack the latest session's record into one file": "fumehood export last -o incident.zip"},
    "events": {
        "Watch every session's events": "fumehood events --follow",
        "Feed a SIEM, and go on after a restart": (
            "fumehood events --follow --format ocsf --cursor siem.cursor --otlp http://localhost:4318"
        ),
    },
    "archive": {"Copy what is new to a bucket": "fumehood archive s3://evidence/fumehood"},
    "query": {
        "The rules that refuse the most": (
            "fumehood query 'SELECT rule, sum(count) AS n FROM denials GROUP BY rule ORDER BY n DESC'"
        ),
        "The columns of a table": "fumehood query 'DESCRIBE execs'",
    },
    "blame": {"Who changed this file?": "fumehood blame .git/hooks/pre-push"},
    "exposure": {
        "What did a bad package do, on any host?": "fumehood exposure build-stats --from /srv/archive"
    },
    "diff": {"What changed under src, after `run --snapshot`": "fumehood diff last src"},
    "undo": {
        "See what would be taken back": "fumehood undo last --dry-run",
        "Take back the changes under src": "fumehood undo last src",
    },
    "redo": {"Bring back what `undo` took": "fumehood redo last"},
    "policy": {"The rules that `run` would use here": "fumehood policy show"},
    "policy show": {"The rules that `run --preset dev` would use here": "fumehood policy show --preset dev"},
    "policy check": {"Could a session write there?": "fumehood policy check --preset dev write ~/.cache/pip"},
    "policy learn": {"After `run --audit`, allow what it did": "fumehood policy learn last > policy.toml"},
    "policy import": {
        "Start from Claude Code's settings": "fumehood policy import ~/.claude/settings.json > policy.toml"
    },
    "policy schema": {"Save the schema for an editor": "fumehood policy schema > policy.schema.json"},
    "policy trust": {
        "Review and trust this project's .fumehood.toml; a script is not asked": "fumehood policy trust",
        "Take that back": "fumehood policy trust --revoke",
    },
    "context": {"Describe these rules for an agent's prompt": "fumehood context --preset dev --no-network"},
    "ls": {
        "The last day's sessions that had a denial": "fumehood ls --since 1d --denied",
        "What is live in this project": "fumehood ls --state live --folder .",
    },
    "watch": {
        "See all your agents, and decide what waits": "fumehood watch",
        "Open one": "fumehood watch api",
    },
    "inspect": {"Look into the session named api": "fumehood inspect api"},
    "asks": {
        "List what waits": "fumehood asks",
        "Let a held command run": "fumehood asks approve 65c99c6c",
        "Let a host through from now on": "fumehood asks approve 65c99c6c --for-session",
        "Refuse it, and tell the agent why": "fumehood asks refuse 65c99c6c 'Open a pull request instead'",
        "Answer a question": "fumehood asks answer 65c99c6c 'Use the staging database'",
    },
    "grant": {
        "Let a live session write to one more folder": "fumehood grant last --allow-write ~/notes",
        "Let it reach one more host": "fumehood grant last --only-host registry.npmjs.org",
    },
    "setup": {
        "See what would change in Claude Code's settings": "fumehood setup claude --dry-run",
        "Take the hook and the MCP server out again": "fumehood setup claude --remove",
    },
    "hook": {"Handle one event, as Claude Code has it do": "fumehood hook claude < event.json"},
    "mcp": {"The command to give an agent as its MCP server": "fumehood mcp"},
    "exec": {"Run the tests in the kept session named api": "fumehood exec api -- make test"},
    "stop": {"End the session named api, with all that it started": "fumehood stop api"},
    "rm": {"Stop the session named api, and delete its record": "fumehood rm api --force"},
    "reap": {"See what would be cleared up": "fumehood reap --dry-run"},
    "prune": {"Keep 30 days of records, in at most 2 GiB": "fumehood prune --older-than 30d --max-size 2G"},
    "metrics": {"Serve the metrics on loopback": "fumehood metrics --listen"},
    "canary": {"Check that one back end still refuses a write": "fumehood canary --backend namespace"},
    "serve": {"Serve the group developers": "fumehood serve --group developers --max-sessions 20"},
    "doctor": {"Check this host after an install or a new kernel": "fumehood doctor"},
    "completion": {
        "In ~/.bashrc": "source <(fumehood completion bash)",
        "In ~/.zshrc, after compinit": "source <(fumehood completion zsh)",
        "In ~/.config/fish/config.fish": "fumehood completion fish | source",
    },
}
ABOUT = "Runs a coding agent in a session that the kernel confines and records."


def examples(command: str) -> str:
    found = EXAMPLES.get(command, {})
    heading = f"\nexample{'s' * (len(found) > 1)}:\n" if found else ""
    return heading + "".join(f"  # {purpose}\n  {line}\n" for purpose, line in found.items())


def overview(group: str, commands: Mapping[str, str]) -> str:
    """The help of a word that others follow. `fumehood` itself is the group with no name."""
    width = max(map(len, commands)) + 2
    return (
        f"usage: {' '.join(['fumehood', *group.split()])} COMMAND [OPTIONS]\n\n"
        + ("" if group else f"{ABOUT}\n\n")
        + "".join(f"  {name:{width}}{text}\n" for name, text in commands.items())
        + f"\nEach takes --state-dir DIR and --help.\n{examples(group)}"
    )
