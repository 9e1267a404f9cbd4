"""In each case, «» marks what must go. Everything else must stay."""

import re
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.observer.log.redact import REDACTED, redact, redact_labels

MARKED = re.compile("«(.*?)»", re.DOTALL)
HEX = "0a1b2c3d4e" * 4
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----«\nS3S3\nS3+/S3==\n»-----END OPENSSH PRIVATE KEY-----"
SECRETS = [
    "curl -u me:«S3» https://example.org",
    "/usr/bin/curl -fsSu me:«S3» -o out example.org",
    "curl -ume:«S3» --proxy-user=you:«S3» example.org",
    "curl -b «id=S3» example.org",
    "curl -H 'Authorization: Bearer «S3»' -H 'Accept: text/plain' example.org",
    "curl -H 'authorization:Basic «S3==»' -H X-Api-Key:«S3» example.org",
    "wget --header='PRIVATE-TOKEN: «S3»' example.org",
    "curl -H 'Cookie: «a=S3; b=S3»' example.org",
    "curl -d 'user=me&password=«S3»&next=1' example.org",
    "curl 'https://example.org/?page=2&api_key=«S3»&sig=«S3%3D»&X-Amz-Signature=«S3»'",
    "curl https://hooks.slack.com/services/«T0/B0/S3»",
    "git -c 'http.extraHeader=Authorization: Basic «S3»' fetch",
    f"git clone https://«{HEX}»@example.org/app.git",
    f"git clone https://«{HEX}»:x-oauth-basic@example.org/app.git",
    "git clone https://me@example.org:«S3»@example.org/app.git",
    "psql postgres://me:«S3@S3»@db/app",
    "psql postgres://me:«S3/S3+»@db/app",
    "redis-cli -u redis://:«S3»@cache",
    "migrate -database 'me:«S3»@tcp(db)/app'",
    "mysql -u root -p«S3» -P 3306 app",
    "sudo docker exec db mysqldump -p«S3» app",
    "docker login -u me -p «S3» example.org",
    "sshpass -p «S3» ssh -p 22 host",
    "sshpass -p«S3» ssh host",
    "redis-cli -a «S3» ping",
    "ldapsearch -w «S3» -b dc=example",
    "unzip -P «S3» a.zip",
    "openssl rsa -passin pass:«S3» -in a.pem",
    "gpg --passphrase «S3» --batch",
    "env DB_PASS=«S3» MYSQL_PWD=«S3» GITHUB_PAT=«S3» PWD=/app make",
    "java -Ddb.password=«S3» -jar app.jar",
    "aws configure set aws_secret_access_key «S3»",
    "npm config set //example.org/:_authToken «S3»",
    "gh secret set DEPLOY --body «S3»",
    f"echo '{KEY}' after",
    *(f"echo «{prefix}{HEX}»" for prefix in ("sk-ant-", "sk_live_", "hf_", "AIza", "npm_", "glpat-")),
    f"echo «AKIA{'S' * 16}»",
]
SCRIPTS = [
    """curl -u «"me:S3 &S3"» example.org; sort -u a:b""",
    "curl example.org \\\n  -u me:«S3»",
    "mysql -p«'S3 S3'» app && mkdir -pv out",
    """connect(password = «"S3\\"S3"», user="me")""",
    "post({'token': «'S3'», 'user': 'me'})",
    r"""curl -d "{\"password\":«\"S3\"»}" example.org""",
    """eval 'login --password «'"'"'S3 S3'"'"'» --verbose'""",
    r"""eval 'login --password «'\''S3 S3'\''» --verbose'""",
    "CREATE USER me IDENTIFIED BY «'S3'»; ALTER ROLE me PASSWORD «'S3'»",
    "connect 'Server=db;Uid=me;Pwd=«S3»;Port=1'",
    "cat >a.yml <<END\npassword: «S3»\nuser: me\nEND",
    "TOKEN=«S3» make all",
    'grep "password=" a.txt; rm -rf "b"',
    'TOKEN=$(cat file) curl -H "Authorization: Bearer $TOKEN" example.org',
]
ORDINARY = [
    "mkdir -p keys/auth",
    "sort --key=2 --key 3,3n a.txt",
    "python -c 'print(sorted(names, key=len))'",
    "ssh -p 22 -i key.pem git@example.org",
    "docker run -u 1000:1000 --name mysql -p 3306:3306 -p3307:3307 mysql",
    "docker login --password-stdin example.org",
    "mysql -u root -p app",
    "curl -u me --url http://localhost:3000/@scope/name http://[::1]:80/a@b",
    "git clone https://someone@example.org/app.git ssh://git@example.org:22/app.git",
    "skopeo inspect docker://alpine:3.20@sha256:0a1b",
    "git commit --author=me -m 'auth: fix the login page'",
    "git -c credential.helper=store push",
    "pytest tests/test_auth.py::test_token --keyword slow auth.py:12",
    "serve --key-file a.pem --token-path=/run/t --no-auth app --max-tokens 100 --tokenizer bpe",
    "env GIT_ASKPASS=/bin/true GIT_CONFIG_KEY_0=user.name npm_config_target_arch_x64=1 bypass=1 make",
    "echo \"KeyError: 'name'\" 'if token==other' '-----BEGIN PUBLIC KEY----- AAAA'",
]


def _check(marked, **options):
    argv = [MARKED.sub(r"\1", each) for each in marked]
    assert redact(argv, **options) == [MARKED.sub(REDACTED, each) for each in marked]


@pytest.mark.parametrize("line", SECRETS + ORDINARY)
def test_a_command(line):
    _check(shlex.split(line))


@pytest.mark.parametrize("line", SECRETS + ORDINARY + SCRIPTS)
def test_a_script(line):
    _check(["bash", "-lc", line])


def test_an_argument_of_its_own_goes_whole():
    _check(["curl", "-H", "Accept: a; b", "-u", "me:«S3 '&;S3»", "--token", "«S3\n\udcff»", ""])


@pytest.mark.parametrize("line", SECRETS + SCRIPTS)
def test_no_cut_uncovers_a_secret(line):
    whole = MARKED.sub(r"\1", line)
    for length in range(len(whole)):
        text = redact(["sh", "-c", whole[:length]], is_cut=True)[2]
        assert "S3" not in text and HEX[:4] not in text


def test_labels():
    labels = {"api-token": "S3 S3", "repo": "https://me:S3@example.org", "task": "a=b c", "key": ""}
    assert redact_labels(labels) == labels | {
        "api-token": REDACTED,
        "repo": f"https://me:{REDACTED}@example.org",
    }


PIECES = [*"=:@/ '\"\\\n-x1", "--", "key", "://", "curl", "-u", "-H", "mysql", "-p", "set", "sk-", KEY[:35]]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join)), st.booleans())
def test_arguments_stay_apart(argv, is_cut):
    assert len(redact(argv, is_cut=is_cut)) == len(argv)


@pytest.mark.parametrize("length", [100_000, pytest.param(400_000, marks=pytest.mark.long)])
def test_no_repetition_makes_it_hang(length):
    """At this size, time that grew with the square of the length would pass the limit many times over."""
    units = ["key", "a", "-", " ", "key=", 'key="', "key=\\\"'", "://a:", "a:", "curl ", "-u", " -u", "\0-u"]
    units += ["sk-", "-H", "set ", "-key ", "'", "\\\n", "1", "hf_a", "https://a", KEY[:35], "tokeniz"]
    source = f"""
from fumehood.observer.log.redact import redact
for unit in {units!r}:
    redact(["sh", "curl key " + unit * ({length} // len(unit))], is_cut=True)
"""
    subprocess.run([sys.executable, "-c", source], check=True, timeout=60 * length / 100_000)
