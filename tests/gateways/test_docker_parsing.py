"""Properties of the readers of requests, on seeded random input."""

import json
import random
from contextlib import suppress
from typing import get_args

import h11
import pytest

from fumehood.gateways.docker import access, calls, documents, endpoint_checks, routes
from fumehood.gateways.http import HttpError

pytestmark = pytest.mark.native

PIECES = ("/", "/", "/", "containers", "v1.47", "web", "stop", ".", "..", "http://d", *"?&;=+#%")
PIECES += ("%2F", "%2e", "%25", "%3F", "%ff", "%c3%a9", "%20")
KEYS = ("HostConfig", "hostconfig", "Binds", "Mounts", "Type", "Source", "VolumeOptions", "DriverConfig")
KEYS += ("Options", "o", "device", "Privileged", "NetworkMode", "NetworkingConfig", "EndpointsConfig")
KEYS += ("RestartPolicy", "Name", "LogConfig", "Sysctls", "OomScoreAdj")
LEAVES = (None, True, 0, -1.5, "", "bind", "volume", "/a:/b:ro", "\u212a", "\udc80")


def parse(target):
    return calls.parse(h11.Request(method="POST", target=target, headers=[("host", "d")]))


def test_a_target_spelt_anew_means_what_was_judged():
    chance, accepted = random.Random(1), 0
    for _ in range(5000):
        try:
            call = parse("/" + "".join(chance.choices(PIECES, k=chance.randint(1, 9))))
        except HttpError:
            continue
        accepted += 1
        assert parse(call.target) == call
        assert not {";", "#"} & set(call.target)
    assert accepted > 1000


def any_value(chance, depth):
    if not depth or chance.random() < 0.2:
        return chance.choice(LEAVES)
    if chance.random() < 0.3:
        return [any_value(chance, depth - 1) for _ in range(chance.randint(0, 2))]
    return {key: any_value(chance, depth - 1) for key in chance.sample(KEYS, chance.randint(0, 3))}


def test_any_body_is_judged_or_refused():
    chance, judged = random.Random(2), 0
    for _ in range(5000):
        body = {chance.choice(KEYS): any_value(chance, 4)}
        with suppress(HttpError):
            document = documents.decode(json.dumps(body).encode())
            access.HostAccess().add_container(documents.Struct(document))
            assert json.loads(documents.encode(document)) == body
            judged += 1
    assert judged > 1000


def test_every_kind_of_endpoint_has_a_check():
    assert set(endpoint_checks.CHECKS) == set(get_args(routes.Kind))
