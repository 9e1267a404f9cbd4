"""The envelope, the first version's forms, and a start request on its way through JSON."""

import json
import socket
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.linux.identity import Identity
from fumehood.policy.model import Credential, RuleSource
from fumehood.protocol import agent_calls, envelope
from fumehood.protocol.channel import Channel
from fumehood.session.client.request import RunRequest

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
names = st.sampled_from(["a", "text", "id"])
messages = st.builds(lambda kind, fields: {**fields, "kind": kind}, st.text(), st.dictionaries(names, values))
words = st.text() | st.just("raw \udcff byte")


@given(messages)
def test_a_message_comes_out_as_it_went_in(message):
    assert envelope.decode(envelope.encode(message)) == (message, envelope.VERSION)


@given(st.binary() | values.map(lambda value: json.dumps(value).encode()) | st.just(b"[" * 100_000))
def test_anything_else_is_a_value_error(data):
    for decode in (envelope.decode, agent_calls.decode):
        try:
            message, version = decode(data)
        except ValueError:
            continue
        assert "kind" in message and type(version) is int


def test_the_first_version_reads_an_envelope_and_is_told_apart_by_its_own():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        channel = Channel(ours)
        channel.send({"kind": "signal", "number": 2})
        kind, fields = json.loads(theirs.recv(1000)[4:])
        assert (kind, fields["number"]) == ("signal", 2)

        body = b'["ended", {"status": 0}]'
        theirs.send(struct.pack("<I", len(body)) + body)
        assert channel.receive() == {"kind": "ended", "status": 0}
        assert channel.peer_version == envelope.FIRST_VERSION


@pytest.mark.parametrize(
    ("message", "bare"),
    [
        ({"kind": "check", "target": "/a"}, {"call": "check", "target": "/a"}),
        ({"kind": "answer", "text": "yes"}, {"text": "yes"}),
        ({"kind": "error", "cause": "c", "fix": "f"}, {"error": ["c", "f"]}),
    ],
)
def test_the_first_versions_agent_socket_has_bare_objects(message, bare):
    data = agent_calls.encode(message, envelope.FIRST_VERSION)
    assert json.loads(data) == bare
    assert agent_calls.decode(data) == (message, envelope.FIRST_VERSION)


@pytest.mark.parametrize(
    ("version", "says_to_restart"), [(envelope.FIRST_VERSION, True), (envelope.VERSION, False)]
)
def test_a_missing_module_is_put_down_to_an_upgrade_only_in_the_first_version(version, says_to_restart):
    failure = {"kind": "error", "cause": "internal error: ModuleNotFoundError: x", "fix": "Report it."}
    assert ("restart" in envelope.error_in(failure, version).fix) == says_to_restart


@given(
    st.lists(words).map(tuple), st.lists(st.tuples(words, words)).map(tuple), st.none() | words, st.booleans()
)
def test_a_request_survives_json_and_is_frozen(command, labels, name, keep):
    rules = RuleSource(roots=command, credentials=(Credential("KEY", "https://a.test", "URL"),), timeout=1.5)
    owner = Identity("dev", 1000, 1000, (4, 27))
    request = RunRequest(command, owner, "/srv/state", rules, command, name=name, labels=labels, keep=keep)
    assert RunRequest.from_json(json.loads(json.dumps(request.to_json()))) == request
    with pytest.raises(AttributeError):
        request.keep = True
