"""What passes and what asks, judged by what reaches a mock engine. Nobody answers these asks."""

import json
import re

import pytest

from tests.gateways.mock_engine import Caller, MockEngine, request, statuses
from tests.lab import Lab

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

UNATTENDED = ("--ask-timeout", "0.01")
UPGRADE = ("Connection: Upgrade", "Upgrade: tcp")


@pytest.fixture(scope="module")
def place(setup):
    lab = Lab(*setup)
    for name in ("src/main.c", "private/key", "docs/frozen/page", "globbed/a.txt"):
        lab.file(f"app/{name}")
    (lab.root / "link").symlink_to(lab.outside)
    (lab.root / "inner").symlink_to("src")
    lab.listen(lab.root / "service.sock")
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def mock(place):
    engine = MockEngine(place)
    engine.add_container("web")
    engine.add_container("vault", Mounts=[{"Type": "bind", "Source": str(place.root)}])
    engine.add_container("safe", Mounts=[{"Type": "volume", "Name": "keys"}])
    engine.add_volume("keys", type="none", o="bind", device=str(place.root / "private"))
    engine.add_volume("plain")
    engine.add_volume("disguised", type="none", o="bind", device=str(place.outside))
    yield engine
    engine.close()


@pytest.fixture
def engine(mock):
    mock.seen.clear()
    return mock


@pytest.fixture(scope="module")
def caller(place, mock):
    denies = ("--deny-read", "private", "--deny-write", "docs/frozen", "--deny-write", "globbed/**/*.lock")
    caller = Caller(place, mock, *UNATTENDED, *denies)
    assert statuses(caller.make("own")) == [201]
    yield caller
    caller.end()


def id_of(engine, name):
    return engine.find(engine.containers, name)["Id"]


def bind(source, **more):
    return {"Mounts": [{"Type": "bind", "Source": source, "Target": "/x", **more}]}


def volume(**options):
    return {"Mounts": [{"Type": "volume", "VolumeOptions": {"DriverConfig": {"Options": options}}}]}


def log(**options):
    return {"LogConfig": {"Type": "json-file", "Config": options}}


def filled(settings, place):
    text = json.dumps(settings).replace("ROOT", str(place.root)).replace("OUTSIDE", str(place.outside))
    return json.loads(text)


@pytest.mark.parametrize(
    "line",
    [
        "HEAD /_ping",
        "GET /v1.47/containers/json?all=1",
        "GET /containers/web/logs?stdout=1",
        "GET /containers/web/archive?path=/etc",
        "GET /networks/",
        "POST /containers/web/wait",
        "POST /images/create?fromImage=alpine&tag=3",
        "POST /images/create?fromImage=docker&tag=dind",
        "POST /build?t=registry.test:5000/app:1&dockerfile=ci/Dockerfile..dev&remote=https://a.test/x.git",
        "GET /v4.3.1/libpod/_ping",
        "GET /v5.8.0-dev/libpod/info",
        "GET /v5.4.2/libpod/containers/json?all=true",
        "GET /v5.4.2/libpod/images/docker.io/library/alpine/exists",
        "POST /build?t=app&networkmode=default&isolation=default&cgroupparent=&cachefrom=%5B%5D",
    ],
)
def test_reading_and_ordinary_work_pass(caller, engine, line):
    assert caller.status(line) in (200, 204)
    assert engine.seen[-1].method == line.split()[0]


@pytest.mark.parametrize(
    "line",
    [
        *(f"POST /containers/{{}}/{verb}" for verb in ("start", "stop", "restart", "kill")),
        *(f"POST /containers/{{}}/{verb}" for verb in ("pause", "unpause", "update")),
        "POST /containers/{}/rename?name=own",
        "POST /containers/{}/exec",
        "POST /containers/{}/attach?stream=1&stdin=0&stdin=yes",
        "PUT /containers/{}/archive?path=/",
        "POST /v1.12/%63ontainers/{}%2Fstop",
        "POST http://docker/containers/{}/stop",
    ],
)
def test_a_verb_asks_unless_the_session_made_the_container(caller, engine, line):
    for spelling in ("web", id_of(engine, "web")[:12]):
        reply = caller.send(request(line.format(spelling)))
        assert statuses(reply) == [403] and " web" in reply and "nobody answered" in reply
    assert engine.changes == []
    assert caller.status(line.format("own")) < 300
    assert [path.split("/")[2] for _, path in engine.changes] == [id_of(engine, "own")]


@pytest.mark.parametrize(
    "line",
    [
        *(f"POST /{kind}/prune" for kind in ("containers", "images", "volumes", "networks", "build")),
        "DELETE /containers/web?force=1",
        "DELETE /images/library/alpine:3",
        "DELETE /volumes/plain",
        "DELETE /networks/theirs",
        "POST /commit?container=web",
        "POST /exec/0123/start",
        "POST /session",
        "POST /grpc",
        "POST /plugins/pull",
        "POST /v1.47/v1.47/containers/own/stop",
        "GET /swarm/unlockkey",
        "GET /containers/web/attach/ws",
        "GET /containers/vault/archive?path=/app/private",
        "GET /containers/safe/archive?path=/keys",
        "POST /build?networkmode=host",
        "POST /build?cgroupparent=system.slice",
        "POST /build?cgroupparent=default",
        "POST /build?remote=/etc",
        "POST /build?dockerfile=/etc/shadow",
        "POST /build?dockerfile=a/../../b",
        "POST /build?t=app&t=dir:/srv/x",
        "POST /images/create?fromSrc=/srv/x.tar",
        "POST /images/create?FROMSRC=x.tar",
        "POST /images/create?fromImage=docker-archive&tag=x.tar",
        "POST /images/app/push?destination=dir:/srv/x",
        "POST /commit?container=own&repo=oci&tag=/srv/x",
        "POST /containers/web/attach?STDIN=1",
        "POST /v4.3.1/libpod/containers/create",
        "GET /v4.3.1/libpod/containers/web/healthcheck",
        "GET /v4.3.1/libpod/secrets/key/json?showsecret=true",
        "GET /v4.3.1/libpod/containers/vault/archive?path=/app/private",
    ],
)
def test_these_ask(caller, engine, line):
    assert caller.status(line) == 403
    assert all(re.fullmatch(r"/containers/\w+/json|/(volumes|networks)/\w+", s.path) for s in engine.seen)
    assert engine.changes == []


@pytest.mark.parametrize(
    ("asks", "twin"),
    [
        ({"Binds": ["OUTSIDE:/x"]}, {"Binds": ["ROOT/src:/x"]}),
        ({"Binds": ["OUTSIDE:/x:ro"]}, {"Binds": ["ROOT/src:/x:ro", "/anonymous"]}),
        ({"Binds": ["ROOT/link:/x"]}, {"Binds": ["ROOT/inner:/x"]}),
        ({"Binds": ["ROOT/src/../../app-old:/x"]}, {"Binds": ["ROOT/docs/../src:/x"]}),
        ({"Binds": ["/proc/self/rootROOT/src:/x"]}, {"Binds": ["ROOT/src/new:/x"]}),
        ({"Binds": ["ROOT:/x:ro"]}, {"Binds": ["ROOT/docs:/x:ro"]}),
        ({"Binds": ["ROOT/private/key:/x:ro"]}, {"Binds": ["ROOT/docs/frozen/page:/x:ro"]}),
        ({"Binds": ["ROOT/docs:/x:ro,z"]}, {"Binds": ["ROOT/src:/x:z"]}),
        ({"Binds": ["ROOT/globbed:/x"]}, {"Binds": ["ROOT/globbed:/x:ro", "ROOT/globbed/a.txt:/y"]}),
        ({"Binds": ["ROOT/service.sock:/x:ro"]}, {"Binds": ["ROOT/src/main.c:/x"]}),
        ({"Binds": ["ROOT/src:/x:rshared"]}, {"Binds": ["ROOT/src:/x:rslave"]}),
        ({"Binds": ["/a/.." * 200 + "ROOT/src:/x"]}, {"Binds": ["/a/.." * 50 + "ROOT/src:/x"]}),
        ({"Binds": ["disguised:/x"]}, {"Binds": ["plain:/x", "fresh:/y"]}),
        (bind("ROOT/docs"), bind("ROOT/docs", ReadOnly=True)),
        (bind("ROOT/docs/frozen/absent", ReadOnly=True), bind("ROOT/docs/frozen", ReadOnly=True)),
        (volume(type="tmpfs", o="bind", device="OUTSIDE"), volume(type="none", o="bind", device="ROOT/src")),
        (volume(type="none", o="bind", device="ROOT/link/../src"), volume()),
        (volume(type="overlay", o="lowerdir=/etc"), volume(type="tmpfs", device="tmpfs", o="size=1m")),
        ({"VolumesFrom": ["web:ro"]}, {"VolumesFrom": ["own:ro"]}),
        ({"Privileged": True}, {"Privileged": False}),
        ({"pRIVILEGED": True}, {"autoremove": True}),
        ({"CapAdd": "SYS_ADMIN"}, {"CapDrop": ["ALL"], "CapAdd": None}),
        ({"SecurityOpt": ["seccomp=unconfined"]}, {"SecurityOpt": ["no-new-privileges"]}),
        ({"MaskedPaths": []}, {"MaskedPaths": None}),
        ({"PidMode": "host"}, {"PidMode": "container:own"}),
        ({"IpcMode": "container:web"}, {"IpcMode": "private"}),
        ({"UsernsMode": "host"}, {"CgroupnsMode": "private"}),
        ({"NetworkMode": "host"}, {"NetworkMode": "theirs"}),
        ({"NetworkMode": "container:web"}, {"NetworkMode": "container:own"}),
        ({"NetworkMode": "ns:/proc/1/ns/net"}, {"NetworkMode": "none"}),
        ({"Devices": [{"PathOnHost": "/dev/sda"}]}, {"Devices": []}),
        ({"CgroupParent": "x"}, {"Memory": 1 << 30}),
        ({"Runtime": "other"}, {"Runtime": "runc"}),
        ({"LogConfig": {"Type": "syslog"}}, {"LogConfig": {"Type": "json-file"}}),
        ({"RestartPolicy": {"Name": "always"}}, {"RestartPolicy": {"Name": "on-failure"}}),
        ({"RestartPolicy": {"Name": "on-failure"}, **bind("ROOT/src")}, {"RestartPolicy": {"Name": "no"}}),
        ({"ContainerIDFile": "OUTSIDE/id"}, {"ContainerIDFile": "ROOT/src/id"}),
        ({"ContainerIDFile": "../id"}, {"ContainerIDFile": "id"}),
        (log(path="OUTSIDE/log"), log(path="ROOT/src/log", tag="{{.Name}}")),
        (log(**{"path=OUTSIDE/log": ""}), log(**{"max-size": "1m"})),
        ({"Binds": ["ROOT/src:/x:O,upperdir=OUTSIDE,workdir=OUTSIDE/w"]}, {"Binds": ["ROOT/src:/x:O"]}),
        ({"Binds": ["ROOT/src/a,upperdir=OUTSIDE:/x:O"]}, {"Binds": ["ROOT/src/a,b:/x:cached"]}),
        ({"Binds": ["ROOT/docs:/x:ro,U"]}, {"Binds": ["ROOT/src:/x:U"]}),
        ({"Binds": [".ssh:/x"]}, {"Binds": ["my.volume_1:/x:nocopy"]}),
        (bind("ROOT/src", Target="/x,source=OUTSIDE"), bind("ROOT/src", Target="/x y")),
        (bind("ROOT/src/a,source=OUTSIDE"), bind("ROOT/src/a=b")),
        (bind("ROOT/src", Consistency="a,source=OUTSIDE"), bind("ROOT/src", Consistency="cached")),
        (
            bind("ROOT/src", BindOptions={"Propagation": "slave,source=/"}),
            bind("ROOT/src", BindOptions={"Propagation": "slave"}),
        ),
        (bind("OUTSIDE/made", Type="tmpfs"), bind("", Type="tmpfs")),
        (bind("OUTSIDE/made", Type="volume"), bind("plain", Type="volume")),
        ({"Tmpfs": {"/x": "rbind"}}, {"Tmpfs": {"/x": "rw,noexec,size=64m,mode=1777", "/y": ""}}),
        (
            volume(type="tmpfs", device="OUTSIDE", o="move"),
            volume(type="tmpfs", device="tmpfs", o="uid=1000"),
        ),
        ({"NetworkMode": "theirs,host"}, {"NetworkMode": "app_default"}),
        ({"GroupAdd": ["keep-groups"]}, {"GroupAdd": ["audio"]}),
        ({"NotInventedYet": 1}, {"NotInventedYet": 0}),
    ],
    ids=lambda settings: re.sub(r"\W+", "-", json.dumps(settings))[:50],
)
def test_a_container_that_would_reach_past_the_policy_asks(place, caller, engine, asks, twin):
    asks, twin = filled(asks, place), filled(twin, place)
    for body in ({"HostConfig": asks}, {"hostconfig": asks}, asks):
        assert caller.status("POST /containers/create", body) == 403
    assert engine.changes == []
    assert caller.status("POST /containers/create", {"HostConfig": twin}) == 201
    assert engine.changes == [("POST", "/containers/create")]


@pytest.mark.parametrize(
    ("asks", "twin"),
    [
        ({"Volumes": {"OUTSIDE:/h": {}}}, {"Volumes": {"/data": {}, "ROOT/src:/h": {}}}),
        ({"Env": ["AWS_*"]}, {"Env": ["GLOB=a*\nb", "UNSET"]}),
        ({"Image": "oci-archive:OUTSIDE/x"}, {"Image": f"[::1]:5000/a/b:1.0@sha256:{'0' * 64}"}),
    ],
    ids=["Volumes", "Env", "Image"],
)
def test_so_does_what_podman_reads_anew_in_its_config(place, caller, engine, asks, twin):
    assert caller.status("POST /containers/create", filled(asks, place)) == 403 and engine.changes == []
    assert caller.status("POST /containers/create", filled(twin, place)) == 201


def test_an_id_file_that_only_the_client_can_place_is_left_to_it(caller, engine):
    caller.make("with-id", ContainerIDFile="relative/id")
    sent = json.loads(next(seen.body for seen in engine.seen if seen.method == "POST"))
    assert sent["HostConfig"]["ContainerIDFile"] == ""


def test_the_hosts_network_is_known_by_its_id_too(caller, engine):
    identity = engine.find(engine.networks, "host")["Id"]
    assert statuses(caller.make("x", NetworkMode=identity[:8])) == [403]
    endpoints = {"EndpointsConfig": {"bridge": {"NetworkID": identity}}}
    assert caller.status("POST /containers/create", {"NetworkingConfig": endpoints}) == 403
    assert engine.changes == []


def test_a_name_or_a_label_does_not_make_a_container_its_own(caller, engine):
    caller.make("reused", PidMode="container:own")
    sent = json.loads(next(seen.body for seen in engine.seen if seen.method == "POST"))
    assert sent["HostConfig"]["PidMode"] == f"container:{id_of(engine, 'own')}"
    del engine.containers[id_of(engine, "reused")]
    engine.add_container("reused", Config={"Labels": sent["Labels"]})
    assert "fumehood.session" in sent["Labels"]
    assert caller.status("POST /containers/reused/stop") == 403
    assert caller.status("POST /containers/nowhere/stop") == 404
    assert len(engine.changes) == 1


def test_mounts_are_judged_again_at_each_start(place, caller, engine):
    link = place.root / "swapped"
    link.symlink_to("src")
    caller.make("mounter", Binds=[f"{link}:/x"])
    caller.make("heir", VolumesFrom=["mounter"])
    assert caller.status("POST /containers/mounter/start") == 204
    link.unlink()
    link.symlink_to(place.outside)
    engine.seen.clear()
    for name in ("mounter", "heir"):
        for line in (
            "POST /containers/{}/start",
            "POST /containers/{}/restart",
            "PUT /containers/{}/archive",
        ):
            reply = caller.send(request(line.format(name)))
            assert statuses(reply) == [403] and str(place.outside) in reply
    assert engine.changes == []


def test_its_own_container_cannot_gain_privileges_later(caller, engine):
    assert caller.status("POST /containers/own/exec", {"Cmd": ["id"], "privileged": True}) == 403
    assert caller.status("POST /containers/own/update", {"RestartPolicy": {"Name": "always"}}) == 403
    assert caller.status("POST /v1.20/containers/own/start", {"Binds": ["/:/x"]}) == 400
    assert engine.changes == []


def test_volumes_and_networks_are_its_own_only_if_it_made_them(place, caller, engine):
    disguise = {"type": "none", "o": "bind", "device": str(place.outside)}
    assert caller.status("POST /volumes/create", {"Name": "v", "DriverOpts": disguise}) == 403
    assert caller.status("POST /networks/create", {"Name": "n", "Driver": "macvlan"}) == 403
    for name, status in (("v", 204), ("plain", 403)):
        assert caller.status("POST /volumes/create", {"Name": name}) == 201
        assert caller.status(f"DELETE /volumes/{name}") == status
    assert caller.status("POST /networks/create", {"Name": "n"}) == 201
    for verb in ("connect", "disconnect"):
        assert caller.status(f"POST /networks/n/{verb}", {"Container": "web"}) == 403
        assert caller.status(f"POST /networks/n/{verb}", {"Container": "own"}) == 204
    assert caller.status("DELETE /networks/n") == 204
    assert "plain" in engine.volumes and "v" not in engine.volumes


@pytest.mark.parametrize(
    ("line", "body", "status"),
    [
        ("POST /containers/create", b'{"HostConfig":{"Privileged":true},"HostConfig":{}}', 400),
        ("POST /containers/create", b'{"hostconfig":{"Privileged":true},"HostConfig":{}}', 400),
        ("POST /containers/create", '{"Ho\u017ftConfig":{"Privileged":true}}'.encode(), 400),
        ("POST /containers/create", b'{"HostConfig":{"Binds":["/\\udc80:/x"]}}', 400),
        ("POST /containers/create", b'{"HostConfig":{"Mounts":[7]}}', 400),
        ("POST /containers/create", b"{} {}", 400),
        ("POST /containers/create", b"[" * 100_000, 400),
        ("POST /containers/create", b" " * (4 << 20) + b"{}", 413),
        ("POST /containers/web/attach", b"stdin=1", 400),
        ("POST /containers/own/../web/stop", b"", 400),
        ("POST //containers/web/stop", b"", 400),
        ("POST /containers/%ff/stop", b"", 400),
        ("POST /a b", b"", 400),
        ("POST /commit?container=own&Container=web", b"", 400),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_could_be_read_in_two_ways_is_refused(caller, engine, line, body, status):
    assert caller.status(line, body) == status
    assert engine.seen == []


@pytest.mark.parametrize(
    ("query", "body", "headers"),
    [
        ("", {"Env": [{}] * 50_000}, ()),
        ("", {"Env": ["\\"] * 200_000}, ()),
        ("", {"HostConfig": {"VolumesFrom": ["own"] * 1001}}, ()),
        ("", {"NetworkingConfig": {"EndpointsConfig": dict.fromkeys(range(1001))}}, ()),
        ("a&" * 1001, {}, ()),
        ("", {}, ("A: b",) * 1001),
    ],
    ids=("values", "texts", "donors", "networks", "parameters", "headers"),
)
def test_a_call_of_too_many_parts_costs_the_engine_nothing(caller, engine, query, body, headers):
    reply = caller.send(request(f"POST /containers/create?{query}", body, *headers))
    assert statuses(reply) == [400] and "has over" in reply
    assert engine.seen == []


def test_json_within_a_text_is_one_value(caller):
    assert caller.status("POST /containers/create", {"Env": ["\\", json.dumps([{"a": "b"}] * 60_000)]}) == 201


def test_a_body_never_becomes_parameters(caller, engine):
    form = "Content-Type: application/x-www-form-urlencoded"
    assert caller.status("POST /build?t=a;networkmode=host", b"networkmode=host", form) == 200
    (seen,) = engine.seen
    assert seen.headers["Content-Type"] == "application/octet-stream"
    assert seen.query == {"t": ["a;networkmode=host"]}


def test_each_request_on_a_connection_is_judged(caller, engine):
    stop = request("POST /containers/web/stop")
    chunked = (
        b"POST /images/load HTTP/1.1\r\nHost: d\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    chunked += b"%x\r\n%s\r\n0\r\n\r\n" % (len(stop), stop)
    made = caller.send(request("POST /containers/own/exec", {"Cmd": ["id"]}))
    detached = request(f"POST /exec/{re.search('[0-9a-f]{64}', made)[0]}/start", {"Detach": True}, *UPGRADE)
    sequence = [request("GET /_ping", b"", *UPGRADE), stop, chunked, detached, stop, request("GET /info")]
    assert statuses(caller.send(b"".join(sequence))) == [200, 403, 200, 200, 403, 200]
    assert [seen.body for seen in engine.seen if seen.path == "/images/load"] == [stop]
    assert not any(path.endswith("/stop") for _, path in engine.changes)


@pytest.mark.parametrize(("headers", "status"), [(UPGRADE, 101), ((), 200)])
def test_attach_carries_both_ways_past_a_half_close(caller, headers, status):
    typed = b"typed\n" * 100_000
    reply = caller.send(request("POST /containers/own/attach?stream=1&stdin=1", b"", *headers) + typed)
    assert statuses(reply) == [status]
    assert reply.partition("\r\n\r\n")[2] == "ready\n" + typed.decode().upper()


def test_a_stream_is_not_held_back_and_ends_with_its_client(caller, engine):
    assert "first" in caller.send(request("GET /events"), until="first")
    assert engine.stream_ended.wait(10)
