"""An archive in a real S3 server, read by DuckDB and by ClickHouse. All of it is in a private network."""

import json
import re
import socket
import subprocess
import sys

import pytest

from benchmarks.offline import offline
from tests import unpacked
from tests.fleet.states import SAMPLE, State, changed, ran
from tests.fleet.test_questions import QUESTIONS
from tests.formats import CHECKOUT
from tests.lab import Lab, wait_for
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.native, pytest.mark.long, pytest.mark.privileged]
ENDPOINT, KEY, SECRET = "http://127.0.0.1:8333", "made-for-the-test", "also-made-for-the-test"
ENVIRONMENT = {
    "AWS_ENDPOINT_URL": ENDPOINT,
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_EC2_METADATA_DISABLED": "true",
}
IN_CLICKHOUSE = """
import json, sys
from chdb.session import Session
session, (statements, parameters) = Session(), json.load(sys.stdin)
answers = [session.query(each, "JSONEachRow", params=parameters).data() for each in statements]
print(json.dumps([[*map(json.loads, each.splitlines())] for each in answers]))
"""


def s3(lab, statement):
    return lab.call(sys.executable, "-c", f"import s3fs; s3 = s3fs.S3FileSystem()\n{statement}")


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", 8333)) == 0


@pytest.fixture(scope="module")
def lab():
    weed = unpacked.folder("seaweedfs") / "bin/weed"
    if not weed.exists():
        pytest.skip("needs SeaweedFS from conda-forge: install micromamba, and run `make test-long`")
    lab = Lab("auto", "root")
    lab.environment |= ENVIRONMENT
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    settings = lab.file("s3.json", json.dumps({"identities": [identity]}))
    flags = (
        *(f"-dir={lab.folder('weed')}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *(
            "-master.volumeSizeLimitMB=64",
            "-volume.max=20",
            "-s3",
            "-s3.port.iceberg=0",
            f"-s3.config={settings}",
        ),
    )
    with offline():
        try:
            lab.launch([weed, "server", *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            wait_for(is_listening, "the S3 server")
            wait_for(
                lambda: s3(lab, "s3.mkdirs('evidence', True); s3.pipe('evidence/a', b'a')").status == 0,
                "a bucket",
            )
            yield lab
        finally:
            lab.close()


def test_hosts_share_a_bucket_and_a_killed_run_is_repeated(lab, tmp_path):
    url, states = "s3://evidence/many hosts", [State(tmp_path / name) for name in "ab"]
    work = (ran(1, None, "make"), changed("/srv/app/a", 1))
    sessions = [each.add(*work, host=each.path.name) for each in states for _ in range(40)]
    lines = [[FUMEHOOD, "archive", "--state-dir", each.path, url] for each in states]
    killed, other = map(lab.launch, lines)
    first_bundle = "s3.glob('evidence/many hosts/bundles/*/host=a/*')"
    s3(lab, f"while not {first_bundle}: s3.invalidate_cache()")
    killed.kill()
    assert killed.wait() < 0 and other.wait() == 0
    sessions.append(states[1].add(*work, host="b"))
    assert [lab.call(*line).status for line in lines] == [0, 0]
    assert "added 0 sessions" in lab.call(*lines[0]).stdout
    assert sorted(each["session"] for each in lab.json("blame", "/srv/app/a", "--from", url)) == sorted(
        sessions
    )

    s3(lab, f"s3.get(s3.glob('evidence/many hosts/bundles/**/{sessions[0]}.zip')[0], 'bundle.zip')")
    assert lab.fumehood("verify", "bundle.zip").status == 0
    s3(lab, "s3.pipe(s3.glob('evidence/many hosts/tables/execs/*/host=a/*')[0], b'damage')")
    run = lab.fumehood("exposure", "make", "--json", "--from", url)
    assert len(json.loads(run.stdout)) == 41 and f"left out {url}/tables/execs/" in run.stderr


@pytest.mark.parametrize(
    "wrong",
    [{"AWS_SECRET_ACCESS_KEY": "wrong"}, {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}],
    ids=["key", "down"],
)
def test_a_bucket_out_of_reach_is_explained_and_sets_up_no_archive(lab, wrong):
    run = lab.fumehood("archive", "s3://evidence/x", env=wrong)
    assert run.status == 2 and "AWS_ENDPOINT_URL" in run.stderr and "internal" not in run.stderr
    assert not (lab.state / "archives").exists()


def test_clickhouse_gives_the_same_answers(lab):
    def statements(name):
        text = re.sub(r"--.*", "", (CHECKOUT / "deploy/clickhouse" / name).read_text())
        return [each for each in text.split(";") if each.strip()]

    assert s3(lab, f"s3.put('{SAMPLE}/', 'evidence/sample', recursive=True)").status == 0
    (day,) = {path.name.removeprefix("date=") for path in SAMPLE.glob("tables/*/*")}
    load = [each.replace(", Parquet)", f", '{KEY}', '{SECRET}', Parquet)") for each in statements("load.sql")]
    numbers = "SET output_format_json_quote_64bit_integers = 0"
    script = [numbers, *statements("schema.sql"), *load, *load, *statements("questions.sql")]
    run = lab.call(
        *(sys.executable, "-c", IN_CLICKHOUSE),
        input=json.dumps([script, {"archive": f"{ENDPOINT}/evidence/sample", "day": day}]),
        env={"PYTHONPATH": str(unpacked.folder("chdb"))},
    )
    assert run.status == 0, run.stderr
    ours = [lab.json("query", sql, "--from", "s3://evidence/sample") for sql in QUESTIONS]
    assert json.loads(run.stdout)[-10:] == ours and all(ours)
