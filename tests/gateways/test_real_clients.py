"""Go, Java, ssh and psql reach a listed name with no proxy, and are refused another at the same address."""

import socket
from pathlib import Path

import pytest

from tests import unpacked
from tests.gateways.web_world import PUBLIC
from tests.lab import wait_for
from tests.machine import PATIENCE

pytestmark = [pytest.mark.long, pytest.mark.native, pytest.mark.user("nobody")]
NO_PROXY = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY"
GO = """package main
import ("fmt"; "io"; "net/http"; "os")
func main() {
    if answer, err := http.Get("https://" + os.Args[1] + "/hello"); err == nil {
        body, _ := io.ReadAll(answer.Body)
        fmt.Print(string(body))
    }
}
"""
JAVA = """public class Get {
    public static void main(String[] words) throws Exception {
        new java.net.URL("https://" + words[0] + "/hello").openStream().transferTo(System.out);
    }
}
"""


def prepared(lab, script, **options):
    run = lab.call("sh", "-ec", script, timeout=5 * PATIENCE, **lab.as_user(), **options)
    assert run.status == 0, run.stderr


def assert_only_the_listed_name_is_reached(lab, world, *clients):
    """Each client is a script that says hello if it reaches $host."""
    for network in ((), ("--private-net",)):
        script = f"{NO_PROXY}; for host in site.test other.test; do {'; '.join(clients)}; done"
        run = lab.run(script, "--only-host", "site.test", *network, timeout=5 * PATIENCE)
        assert run.stdout == "hello\n" * len(clients), run.stderr
        assert ("connect", "other.test") in run.denials
        assert [(each["host"], each["count"]) for each in run.receipt["fetches"]] == [
            ("site.test", len(clients))
        ]
    assert set(world.asked) == {"site.test"}


def await_server(process, port):
    def is_up():
        assert process.poll() is None, process.communicate()
        with socket.socket() as client:
            return client.connect_ex((PUBLIC, port)) == 0

    wait_for(is_up, "the server")


def test_go_with_either_resolver(lab, world):
    lab.file("app/get.go", GO)
    prepared(lab, "go build get.go")
    clients = (
        f"GODEBUG=netdns={each} SSL_CERT_FILE={world.certificate} ./get $host" for each in ("go", "cgo")
    )
    assert_only_the_listed_name_is_reached(lab, world, *clients)


def test_java_over_either_family(lab, world):
    lab.file("app/Get.java", JAVA)
    store = f"keytool -importcert -noprompt -file {world.certificate} -keystore trust -storepass made-up"
    prepared(lab, f"javac Get.java; {store}")
    java = "java -Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=made-up"
    clients = (f"{java} -Djava.net.preferIPv6Addresses={each} Get $host" for each in ("false", "true"))
    assert_only_the_listed_name_is_reached(lab, world, *clients)


def test_ssh(lab, world):
    top = unpacked.folder("sshd")
    accounts = lab.file("passwd", f"nobody:x:{lab.uid}:{lab.gid}::{lab.home}:/bin/sh\n")
    assert lab.call("mount", "--bind", accounts, "/etc/passwd").status == 0
    prepared(lab, "ssh-keygen -q -t ed25519 -N '' -f key")
    settings = [f"ListenAddress {PUBLIC}:2222", f"HostKey {lab.root}/key", "PidFile none", "StrictModes no"]
    settings += [f"AuthorizedKeysFile {lab.root}/key.pub"]
    # Later versions are several programs.
    settings += [f"Sshd{each.name[5:]}Path {each}" for each in top.glob("usr/lib/openssh/sshd-*")]
    line = [top / "usr/sbin/sshd", "-De", "-f", lab.file("sshd_config", "\n".join(settings))]
    libraries = ":".join(map(str, top.glob("**/lib/*-linux-gnu")))
    await_server(lab.launch(line, env={"LD_LIBRARY_PATH": libraries}, **lab.as_user()), 2222)
    ssh = (
        "ssh -F none -p 2222 -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=known $host echo hello"
    )
    assert_only_the_listed_name_is_reached(lab, world, ssh, ssh.replace("ssh", "ssh -6", 1))


def test_psql_with_and_without_tls(lab, world):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    data, key = lab.outside / "data", lab.file("key.pem", (world.settings / "key.pem").read_text(), 0o600)
    prepared(lab, f"{programs}/initdb -N -A trust {data}; echo 'host all all all trust' >>{data}/pg_hba.conf")
    tls = ("--ssl=on", f"--ssl_cert_file={world.certificate}", f"--ssl_key_file={key}")
    server = lab.launch([programs / "postgres", "-D", data, "-h", PUBLIC, "-k", "", *tls], **lab.as_user())
    try:
        await_server(server, 5432)
        wait_for(lambda: lab.call(programs / "pg_isready", "-h", PUBLIC).status == 0, "PostgreSQL")
        psql = f"""{programs}/psql -Atc "select 'hello'" "host=$host dbname=postgres sslmode=%s\""""
        modes = ("disable", f"verify-full sslrootcert={world.certificate}")
        assert_only_the_listed_name_is_reached(lab, world, *(psql % mode for mode in modes))
    finally:
        server.terminate()
        server.communicate(timeout=PATIENCE)
