"""A command's three streams, as `subprocess` would set them up."""

import codecs
import inspect
import io
import locale
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from subprocess import PIPE, STDOUT
from typing import Any

from fumehood.api.options import CommandOptions, Stream
from fumehood.base.files import write_all

_CHUNK = 1 << 16
# A pipe holds no more, so what comes after that is from processes that outlive the command.
_MOST_AFTER_THE_END = 1 << 20


def _is_open(descriptor: int) -> bool:
    with suppress(OSError):
        return bool(os.fstat(descriptor))
    return False


def _discard(descriptor: int) -> None:
    """Else a server that a command left running would die at its next line of output."""
    os.set_blocking(descriptor, True)
    with open(descriptor, "rb", buffering=0) as pipe:
        while pipe.read(_CHUNK):
            pass


class _Output:
    def __init__(
        self,
        options: CommandOptions,
        callback: Callable[[Any], object] | None,
        copy_to: int | None,
        *,
        is_kept: bool,
    ) -> None:
        self._callback, self._copy_to, self._decoder = callback, copy_to, None
        self._parts: list[Any] | None = [] if is_kept else None
        if encoding := encoding_of(options):
            decoder = codecs.getincrementaldecoder(encoding)(options.get("errors") or "replace")
            self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)

    def take(self, data: bytes) -> None:
        """Empty at the end."""
        if self._copy_to is not None:
            with suppress(OSError):
                write_all(self._copy_to, data)
        part = self._decoder.decode(data, not data) if self._decoder else data
        if self._parts is not None:
            self._parts.append(part)
        if self._callback and part:
            self._callback(part)

    def value(self) -> Any:
        return None if self._parts is None else ("" if self._decoder else b"").join(self._parts)


def encoding_of(options: CommandOptions) -> str | None:
    is_text = options.get("text") or options.get("errors")
    return options.get("encoding") or (locale.getpreferredencoding(False) if is_text else None)


class Streams:
    """No terminal is handed in: a command could type into it, or read it after its session's end."""

    def __init__(self, options: CommandOptions) -> None:
        stdout, stderr, data = options.get("stdout"), options.get("stderr"), options.get("input")
        if any(map(inspect.iscoroutinefunction, (options.get("on_stdout"), options.get("on_stderr")))):
            raise TypeError("on_stdout and on_stderr must be plain functions; they run in another thread")
        if options.get("capture_output"):
            if stdout is not None or stderr is not None:
                raise ValueError("stdout and stderr cannot be given with capture_output")
            stdout = stderr = PIPE
        if data is not None and options.get("stdin") is not None:
            raise ValueError("stdin and input cannot both be given")
        if isinstance(data, str):
            data = data.encode(encoding_of(options) or "utf-8", options.get("errors") or "strict")
        self._options, self._input = options, memoryview(data or b"")
        self._wanted = (PIPE if data is not None else options.get("stdin"), stdout, stderr)
        self._theirs = ExitStack()
        self.outputs: dict[int, _Output] = {}  # by the descriptor to read, until its end
        self._by_number: dict[int, _Output] = {}
        self.feeding: list[int] = []
        self.pipes: list[int] = []

    def open(self) -> list[int]:
        """The command's three."""
        stdin, stdout, stderr = self._wanted
        first, second = self._stdin(stdin), self._output(1, stdout, self._options.get("on_stdout"))
        return [
            first,
            second,
            second if stderr == STDOUT else self._output(2, stderr, self._options.get("on_stderr")),
        ]

    def _for_the_command(self, descriptor: int) -> int:
        self._theirs.callback(os.close, descriptor)
        return descriptor

    def _null(self) -> int:
        return self._for_the_command(os.open(os.devnull, os.O_RDWR))

    @staticmethod
    def _named(number: int, wanted: Stream) -> int | None:
        if wanted is None:
            return number if _is_open(number) else None
        if isinstance(wanted, int):
            return wanted if wanted >= 0 else None
        return wanted.fileno()

    def _stdin(self, wanted: Stream) -> int:
        if wanted == PIPE:
            theirs, ours = os.pipe()
            os.set_blocking(ours, False)
            self.feeding.append(ours)
            self.pipes.append(theirs)
            return self._for_the_command(theirs)
        source = self._named(0, wanted)
        return self._null() if source is None or os.isatty(source) else source

    def _output(self, number: int, wanted: Stream, callback: Callable[[Any], object] | None) -> int:
        target = None if callback and wanted is None else self._named(number, wanted)
        if wanted != PIPE and not callback and not (target is not None and os.isatty(target)):
            return self._null() if target is None else target
        ours, theirs = os.pipe()
        os.set_blocking(ours, False)
        output = _Output(self._options, callback, target, is_kept=wanted == PIPE)
        self.outputs[ours] = self._by_number[number] = output
        self.pipes.append(theirs)
        return self._for_the_command(theirs)

    def handed_over(self) -> None:
        self._theirs.close()

    def pump(self, ready: set[int]) -> None:
        for descriptor in ready & self.outputs.keys():
            self._read(descriptor)
        for descriptor in ready.intersection(self.feeding):
            try:
                self._input = self._input[os.write(descriptor, self._input[:_CHUNK]) :]
            except BlockingIOError:
                continue
            except BrokenPipeError:
                self._input = self._input[:0]
            if not self._input:
                os.close(self.feeding.pop())

    def _read(self, descriptor: int) -> bool:
        """False if there is no more for now."""
        try:
            data = os.read(descriptor, _CHUNK)
        except BlockingIOError:
            return False
        output = self.outputs[descriptor]
        if not data:
            del self.outputs[descriptor]
            os.close(descriptor)
        output.take(data)
        return bool(data)

    def captured(self) -> tuple[Any, Any]:
        """Once the command has ended."""
        for descriptor, output in list(self.outputs.items()):
            for _ in range(_MOST_AFTER_THE_END // _CHUNK + 1):
                if not self._read(descriptor):
                    break
            if descriptor in self.outputs:
                output.take(b"")
        stdout, stderr = (self._by_number.get(number) for number in (1, 2))
        return stdout and stdout.value(), stderr and stderr.value()

    def close(self) -> None:
        self.handed_over()
        while self.feeding:
            os.close(self.feeding.pop())
        while self.outputs:
            descriptor, _ = self.outputs.popitem()
            threading.Thread(target=_discard, args=(descriptor,), name="fumehood", daemon=True).start()
