"""The parts of following containers that need no kernel."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.linux.cgroups import container_in
from fumehood.observer.live.containers import Containers
from fumehood.policy.followed import FollowedRules
from fumehood.policy.model import Policy
from fumehood.policy.rules import ACTIONS, Rank, Rules

ID, OTHER = "a1" * 32, "b2" * 32


@pytest.mark.parametrize(
    ("path", "container"),
    [
        (f"/docker/{ID}", ID),
        (f"/system.slice/docker-{ID}.scope/init.scope", ID),
        (f"/machine.slice/libpod-{ID}.scope/container", ID),
        (f"/kubepods.slice/cri-containerd-{ID}.scope", ID),
        (f"/docker/{OTHER}/docker/{ID}", ID),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
        (f"/docker/{ID}0", None),
        ("/system.slice/docker.service", None),
    ],
)
def test_a_cgroups_name_tells_its_container(path, container):
    assert container_in(path) == container


def test_each_command_goes_to_the_client_that_asked_for_it():
    containers = Containers(Policy(), None)
    containers.add_cgroup(7, f"/docker/{ID}")
    for actor, ending in ((1, None), (2, ["make", "test"]), (3, ["./run.sh", "x"]), (4, ["make"])):
        containers.expect(ID, actor, ending)

    def parent_of(*argv):
        containers.complete(event := {"parent": None}, 7, list(argv))
        return event["parent"]

    assert parent_of("/bin/sh", "/app/run.sh", "x") == 3
    assert [parent_of("make"), parent_of("make", "test")] == [4, 2]
    assert parent_of("make", "test") == parent_of("healthcheck") == 1


PATHS = st.lists(st.sampled_from(["srv", "app", "proc", "var", "a"]), max_size=4).map(
    lambda names: "/" + "/".join(names)
)
HOST = {
    "kernel_folders": ("/proc",),
    "records": ("/var/a",),
    "engine_sockets": ("/var/app",),
    "scratch": "/a/a",
}


@settings(derandomize=True, max_examples=200)
@given(st.lists(PATHS, max_size=2), st.lists(PATHS, max_size=2), PATHS, st.sampled_from(ACTIONS))
def test_what_is_attached_is_refused_just_what_a_rule_denies(hidden, locked, path, action):
    given_rules = {"deny_read": tuple(hidden), "deny_write": tuple(locked)}
    attached = FollowedRules(Rules(Policy(attached="/cgroup", **given_rules, **HOST)))
    is_denied = Rules(Policy(**given_rules)).decide(action, path).rank == Rank.DENY
    is_canarys = bool(hidden or locked) and action == "write" and f"{path}/".startswith("/a/a/")
    assert attached.allows(action, path) == (not is_denied and not is_canarys)


def test_a_grant_renumbers_no_rule_of_a_container():
    policy = Policy(roots=("/srv",), docker_socket="/run/d", deny_in_containers=("curl",), **HOST)
    before = Rules(policy)
    after = FollowedRules(Rules(policy._replace(allow_write=("/opt",)), after=before))
    assert after.all[:-1] == FollowedRules(before).all and after.all[-1].path == "/opt"
