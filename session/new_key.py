"""Makes a signing key, as the service account, into two files that root has opened."""

import os
from collections.abc import Callable

from fumehood.base.files import write_all
from fumehood.observer.log.signatures import new_key_pair


def prepare(public: int, private: int) -> Callable[[], None]:
    # Here, since the library imports more at its first use.
    pems = new_key_pair()

    def write() -> None:
        for descriptor, pem in zip((public, private), pems, strict=True):
            write_all(descriptor, pem)
            os.fsync(descriptor)

    return write
