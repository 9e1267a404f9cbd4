"""Whatever a member sends, root's parsers give a request that is safe to act on, or a clear refusal."""

import json
import posixpath
import socket
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.mount_table import Mount, MountTable
from fumehood.policy.model import Policy
from fumehood.policy.rules import Rules
from fumehood.protocol.channel import Channel
from fumehood.protocol.plan import SessionPlan
from fumehood.service.requests import MAX_HELLO, VERBS, parse_request

POLICY = Policy(
    roots=("/app",),
    deny_read=("/app/**/*.key",),
    allow_sockets=("@a",),
    max_execs=5,
    timeout=1.5,
    scratch="/s",
)
PLAN = SessionPlan(
    command=("true",),
    policy=POLICY,
    matches={"/app/a.key": "deny-read /app/**/*.key"},
    unsearched=(),
    gaps=(),
    environment={"A": "b"},
    home="/home/a",
    folder="/app",
    backend="auto",
    name="a",
    profile="default",
    labels={"a": "b"},
    keep=False,
    max_log=1 << 30,
    ring_size=1 << 20,
    notify=None,
)
REQUESTS = (
    {"kind": "delegate"},
    {"kind": "hello", "version": "1", "state_folder": "/s", "purpose": "session", "profile": "default"},
    {"kind": "start", "plan": {}},
    {"kind": "give-up"},
    {"kind": "store", "uid": 1, "size": 2, "is_total": False},
    {"kind": "clear", "session": "abc"},
    {"kind": "remove", "session": "abc"},
    {"kind": "reap", "older_than": 0.5, "profile": None},
    {"kind": "check"},
)
MOUNTS = MountTable([Mount(1, 1, 1, "/", "/", ("rw",), "ext4")])
odd_texts = st.text(st.sampled_from("//..a*@\0\n\ud800\udc80"), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | odd_texts | odd_texts.map("/".__add__),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(odd_texts, inner, max_size=3),
    max_leaves=5,
)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def mutated(data, valid):
    copy = json.loads(json.dumps(valid))
    holder, key = data.draw(st.sampled_from(list(places_in(copy))))
    change = data.draw(st.sampled_from(("replace", "replace", "wrap", "drop")))
    if change == "drop":
        del holder[key]
    else:
        holder[key] = data.draw(values if change == "replace" else st.lists(values, min_size=1, max_size=2))
    # As it travels: JSON joins two surrogates that make a pair.
    return json.loads(json.dumps(copy))


def check_plan(data):
    try:
        plan = SessionPlan.from_json(mutated(data, PLAN.to_json()))
    except ValueError as error:
        assert str(error).startswith("the plan")
        return
    assert SessionPlan.from_json(json.loads(json.dumps(plan.to_json()))).policy == plan.policy
    rules = Rules(plan.policy)
    for path in (
        plan.folder,
        *plan.matches,
        *(rule.path for rule in rules.all if rule.path[:1] not in ("", "@")),
    ):
        assert path[0] == "/" and posixpath.normpath(path) == path and "\0" not in path
    assert compile_rules(rules, MOUNTS)


def test_honest_requests_pass():
    assert [parse_request(each)["kind"] for each in REQUESTS] == list(VERBS)
    assert SessionPlan.from_json(json.loads(json.dumps(PLAN.to_json()))) == PLAN


@given(st.data())
def test_a_changed_plan_is_refused_or_sound(data):
    check_plan(data)


@pytest.mark.long
@settings(max_examples=30_000)
@given(st.data())
def test_so_are_many_more(data):
    check_plan(data)


@given(st.data(), st.sampled_from(REQUESTS))
def test_a_changed_request_is_refused_or_sound(data, valid):
    try:
        request = parse_request(mutated(data, valid))
    except FumehoodError as error:
        assert error.cause.startswith("the request was refused")
    else:
        assert request.keys() == valid.keys() and request.get("session", "a").isalnum()


@given(st.binary(max_size=40) | st.just(b"[" * MAX_HELLO), st.sampled_from((0, 1, MAX_HELLO + 1, 2**32 - 1)))
def test_other_bytes_close_the_channel(body, excess):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(struct.pack("<I", min(len(body) + excess, 2**32 - 1)) + body)
        # What is too long is refused unread, with no wait for the rest.
        if excess <= 1:
            theirs.shutdown(socket.SHUT_WR)
        channel = Channel(ours)
        channel.max_message = MAX_HELLO + (excess == 1)
        assert channel.receive() == {"kind": "closed"}
