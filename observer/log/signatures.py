"""Ed25519 signatures on seals. A seal's hash covers all before it, so its signature vouches for that too."""

import binascii
import re
from collections.abc import Callable

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from fumehood.base.errors import FumehoodError

# RFC 8410: a fixed prefix, and then the key's 32 bytes.
_PRIVATE_KEY = rb"-+BEGINPRIVATEKEY-+(MC4CAQAwBQYDK2VwBCIEI[A-Za-z0-9+/]{43})-+ENDPRIVATEKEY-+"


def _statement(session: str, seal: str) -> bytes:
    return f"fumehood seal {session} {seal}".encode(errors="replace")


def new_key_pair() -> tuple[bytes, bytes]:
    """The public half and the private one, as PEM."""
    from cryptography.hazmat.primitives import serialization

    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    return (
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


class Signer:
    def __init__(self, pem: bytes) -> None:
        # The library's own PEM reader takes a fifth of a session's start to import.
        if not (found := re.fullmatch(_PRIVATE_KEY, b"".join(pem.split()))):
            raise FumehoodError(
                "keys/seal.pem in the state folder is no Ed25519 key",
                "Put a good copy back. Or remove it and restart `fumehood serve`, which makes a new one.",
            )
        self._key = Ed25519PrivateKey.from_private_bytes(binascii.a2b_base64(found[1])[-32:])

    def for_session(self, session: str) -> Callable[[str], str]:
        """Gives a seal's signature, in hex."""
        return lambda seal: self._key.sign(_statement(session, seal)).hex()


class PublicKey:
    def __init__(self, text: str, path: str) -> None:
        from cryptography.hazmat.primitives import serialization

        fix = "Give the file keys/seal.pub from the state folder of the host that made the record."
        if "PRIVATE KEY" in text:
            raise FumehoodError(f"{path} is a private key, which should never leave its host", fix)
        try:
            key = serialization.load_pem_public_key("\n".join(map(str.strip, text.splitlines())).encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise FumehoodError(f"{path} is no Ed25519 public key in PEM form", fix)
        self._key = key

    def has_signed(self, session: str, seal: str, signature: str) -> bool:
        try:
            self._key.verify(bytes.fromhex(signature), _statement(session, seal))
        except InvalidSignature:
            return False
        return True
