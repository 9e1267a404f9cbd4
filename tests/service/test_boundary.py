"""Which code the service's root processes have. A change to this list is a change to the threat model."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.docs.manual import DOCS
from tests.lifecycle.watch import keep
from tests.upgrades.installation import CURRENT, Installation

pytestmark = [pytest.mark.user("member"), pytest.mark.native]

WHOLE = ("service", "base", "linux", "enforce.namespace", "enforce.tables")
LISTED = """
    cli.main cli.invocation cli.commands.serve
    enforce.apparmor enforce.backend enforce.bpf_lsm enforce.followed_gaps enforce.host
    enforce.private_folders enforce.syscall_filter
    enforce.resolve.aliases enforce.resolve.glob_walk enforce.resolve.host_defaults
    observer.log.chain_block observer.log.chain_watch observer.log.packing
    observer.log.reader observer.log.shapes observer.log.validation observer.log.writer
    observer.metrics.counter_files observer.metrics.counters observer.metrics.counts observer.metrics.shippers
    policy.followed policy.globs policy.hosts policy.kinds policy.model policy.row policy.rules
    policy.table policy.views
    probes.attachment probes.following probes.hooks probes.layout probes.libbpf probes.pins
    probes.registration probes.ring
    protocol.address protocol.channel protocol.envelope protocol.membership protocol.peers protocol.plan
    state.deletions state.folder state.folder_list state.policy_info
""".split()  # noqa: SIM905
# A finder sees each import in each fork.
_WATCH = """
import os
class Watch:
    def find_spec(self, name, *_):
        if os.geteuid() == 0:
            with open({log!r}, "a") as log:
                print(name, file=log)
sys.meta_path.insert(0, Watch())
"""


def file_of(module):
    return CURRENT.joinpath(*module.split(".")[1:]).with_suffix(".py")


def test_root_imports_only_the_listed_modules(lab):
    log = lab.top / "imports"
    installed = Installation(lab.top / "installation", CURRENT, _WATCH.format(log=str(log)))
    lab.serve(command=installed.command)
    at_its_start = log.read_text()
    rules = ("--deny-read", "**/*.pem", "--only-host", "a.test", "--ask-command", "uname", "--private-tmp")
    held = keep(lab, "touch $TMPDIR/a b", "--snapshot", *rules)
    for command in (
        ("grant", held.id, "--allow-write", lab.home),
        ("stop", held.id),
        ("rm", held.id),
        ("reap",),
    ):
        assert lab.member(*command).status == 0
    assert json.loads(lab.member("doctor", "--json").stdout)["ok"]

    imported = set(log.read_text().split())
    assert {name for name in imported - set(at_its_start.split()) if name.startswith("fumehood")} == set()
    # The standard library looks for Jython's modules.
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names <= {"fumehood", "org"}
    own = {name for name in imported if name.startswith("fumehood.") and file_of(name).exists()}
    whole = tuple(f"fumehood.{each}." for each in WHOLE)
    assert {name.removeprefix("fumehood.") for name in own if not name.startswith(whole)} == set(LISTED)

    page = Path(DOCS, "security/root.md").read_text()
    stated = re.search(r"about ([\d,]+) lines, of which ([\d,]+)", " ".join(page.split()))
    for figure, prefix in zip(stated.groups(), ("fumehood.", "fumehood.service."), strict=True):
        lines = sum(len(file_of(name).read_text().splitlines()) for name in own if name.startswith(prefix))
        assert int(figure.replace(",", "")) == pytest.approx(lines, rel=0.1)
