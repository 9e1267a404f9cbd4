"""Whatever a user's policy says, once it is bound it allows nothing that the locked host refuses."""

from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.policy.environment import dropped
from fumehood.policy.hosts import HostRules
from fumehood.policy.lock import bind
from fumehood.policy.model import Policy
from fumehood.policy.rules import ACTIONS, Rank, Rules

ENGINE = "/run/docker.sock"
PATHS = ("/", "/a", "/a/b", "/c", "/run", ENGINE)
HOSTS = ("a.test", "a.test:443", "*.test", "*.a.test:443", "b.a.test", "localhost", "127.0.0.1:80")
NAMES = ("A_KEY", "B_KEY", "A_*", "A_???", "*")


def some(choices):
    return st.lists(st.sampled_from(choices), max_size=2, unique=True).map(tuple)


limits = st.none() | st.integers(1, 3)
policies = st.builds(
    Policy,
    **{
        name: some(PATHS)
        for name in ("allow_write", "deny_write", "deny_read", "allow_sockets", "deny_exec", "only_exec")
    },
    only_hosts=some(HOSTS),
    network_enabled=st.booleans(),
    scrub_env=st.booleans(),
    keep_env=some(NAMES),
    timeout=limits,
    max_execs=limits,
    engine_sockets=st.just((ENGINE,)),
)


@given(policies, policies, st.booleans())
def test_a_bound_policy_lifts_nothing(user, host, is_presets):
    host = host._replace(locked_by="/etc/lock")
    if is_presets:
        names = (
            f"{row.word} {each}"
            for field, row in user.rows.items()
            for each in row.kind.texts(getattr(user, field))
        )
        user = user._replace(sources=dict.fromkeys(names, "preset a"))
    try:
        bound, _ = bind(user, host, ())
    except FumehoodError as error:
        assert not is_presets and "/etc/lock" in error.cause
        return
    assert bind(bound, host, ()) == (bound, [])
    ours, theirs = Rules(bound), Rules(host)
    for action in ACTIONS:
        for path in PATHS:
            rule = theirs.decide(action, path)
            if not rule.allows and (
                rule.rank == Rank.DENY or action == "exec" or (action, path) == ("connect", ENGINE)
            ):
                assert not ours.allows(action, path)
    if host.limits_network:
        assert bound.limits_network
        for name in ("a.test", "b.a.test", "c.test", "localhost", "127.0.0.1", "::1"):
            for port in (80, 443):
                assert HostRules(host).rule_for(name, port) or not HostRules(bound).rule_for(name, port)
    secrets = ("A_KEY", "A_TOKEN", "B_KEY")
    assert set(dropped(host, secrets)) <= set(dropped(bound, secrets))
    for field in ("timeout", "max_execs"):
        assert not getattr(host, field) or getattr(bound, field) <= getattr(host, field)
