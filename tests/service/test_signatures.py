"""A seal that the host has signed cannot be made by anyone else."""

import hashlib
import json
import re

import pytest

from fumehood.observer.log.signatures import Signer, new_key_pair
from tests.lifecycle.watch import abandon, assert_explained

pytestmark = [pytest.mark.user("member"), pytest.mark.native]


def rechained(text, sign):
    """As a forger would. `sign` gives a seal's signature from its old one and its new hash, or None."""
    lines, block, seal = [], "", ""
    for line in text.splitlines(keepends=True):
        if (fields := json.loads(line))["kind"] == "seal":
            seal, block = hashlib.sha256((seal + block).encode()).hexdigest(), ""
            fields |= {"hash": seal, "signature": sign(fields["signature"], seal)}
            line = (
                json.dumps({k: v for k, v in fields.items() if v is not None}, separators=(",", ":")) + "\n"
            )
        else:
            block += line
        lines.append(line)
    return "".join(lines)


def verdict(lab, record, *key):
    run = lab.fumehood("verify", record, "--json", *key)
    return run.status, json.loads(run.stdout)["signature"]


def test_only_the_hosts_own_log_passes(lab):
    session = lab.run("touch made").receipt["session"]
    key = ("--key", lab.state / "keys/seal.pub")
    bundle = lab.root / "bundle.zip"
    assert lab.member("export", session, "-o", bundle).status == 0
    for record in (session, bundle, abandon(lab).id):
        assert (verdict(lab, record, *key), verdict(lab, record)) == ((0, "valid"), (0, "unchecked"))

    public, private = new_key_pair()
    assert verdict(lab, bundle, "--key", lab.file("other.pub", public)) == (1, "invalid")
    edited = (lab.state / "sessions" / session / "effects.jsonl").read_text().replace("/made", "/none")
    own = Signer(private).for_session(session)
    for sign in (lambda old, _: old, lambda _, seal: own(seal)):
        forged = lab.file("forged.jsonl", rechained(edited, sign))
        assert (verdict(lab, forged), verdict(lab, forged, *key)) == ((0, "unchecked"), (1, "invalid"))
    stripped = lab.file(
        "stripped.jsonl", rechained(edited.replace('"format":2', '"format":1'), lambda *_: None)
    )
    assert (verdict(lab, stripped), verdict(lab, stripped, *key)) == ((0, "unsigned"), (1, "unsigned"))
    assert "NOT PROVEN" in lab.fumehood("verify", stripped, *key).stdout
    assert (
        "signature was removed"
        in lab.fumehood("verify", lab.file("half.jsonl", rechained(edited, lambda *_: None))).stdout
    )


def test_openssl_checks_a_seal_as_the_manual_says(lab):
    session = lab.run("true").receipt["session"]
    last = json.loads((lab.state / "sessions" / session / "effects.jsonl").read_text().splitlines()[-1])
    statement = lab.file("statement", f"fumehood seal {session} {last['hash']}")
    signature = lab.file("signature", bytes.fromhex(last["signature"]))
    check = ("-verify", "-pubin", "-inkey", lab.state / "keys/seal.pub", "-rawin", "-in", statement)
    assert lab.call("openssl", "pkeyutl", *check, "-sigfile", signature).status == 0


def test_a_host_without_a_key_says_unsigned_and_a_key_in_the_open_is_refused(lab):
    root_runs = ("run", "--backend", lab.backend, "--name", "roots", "--", "true")
    assert lab.fumehood(*root_runs).status == 0
    assert "The record is unsigned" in lab.fumehood("verify", "roots").stdout
    lab.serve()
    public, private = lab.state / "keys/seal.pub", lab.state / "keys/seal.pem"
    assert lab.fumehood(*root_runs).status == 0
    saved_on_windows = lab.file("key.pub", re.sub("\n", "\r\n", public.read_text()).encode("utf-16"))
    assert verdict(lab, "roots", "--key", saved_on_windows) == (0, "valid")
    assert_explained(lab.fumehood("verify", "roots", "--key", private), 2, "is a private key")
    assert_explained(lab.fumehood("verify", "roots", "--key", lab.file("junk")), 2, "no Ed25519 public key")
    private.chmod(0o644)
    assert_explained(lab.run("true"), 125, "would prove nothing")
