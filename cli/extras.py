"""Libraries that only some commands need are extras of the package."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fumehood.base.errors import FumehoodError

_BRINGS = {"otlp": "the OpenTelemetry SDK", "query": "DuckDB", "s3": "s3fs"}


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Around the imports."""
    try:
        yield
    except ImportError as error:
        raise FumehoodError(
            f"{what} needs {_BRINGS[extra]}: {error}",
            f"In Fumehood's checkout, run: {sys.executable} -m pip install '.[{extra}]'",
        ) from None
