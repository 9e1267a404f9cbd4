"""What listed names and a private network cost: at the start, for each connection, and in throughput."""

import os
import socket
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import dns.message
import dns.rrset

from benchmarks import traffic
from benchmarks.arena import arena
from benchmarks.rounds import SECONDS, Result, Unit, interleaved, scaled
from benchmarks.service import SECONDS_FOR_A_SPARE, with_member
from benchmarks.tools import MEMBER
from benchmarks.workbench import BenchmarkError, Command, Workbench
from fumehood.linux import libc, mounts

# The gateway must take the address for public. Nothing leaves the benchmark's own network.
_NAME, _ADDRESS, _PORT, _PUBLISHED = "site.test", "11.22.33.44", 7000, 13000
_CONNECTIONS, _BYTES = 500, 1 << 30
_MILLISECONDS, _GIGABITS = Unit("ms", 2, more_is_better=False), Unit("Gbit/s", 1, more_is_better=True)
_MORE_AT_THE_START, _MORE_FOR_A_CONNECTION, _LEAST_THROUGHPUT = 0.05, 5.0, 1.0
_LISTED, _PRIVATE = ("--only-host", _NAME), ("--private-net",)
_RULES = {
    "default": (),
    "listed name": _LISTED,
    "private, listed": (*_PRIVATE, *_LISTED),
    "private, open": _PRIVATE,
}
_TRAFFIC = ("/usr/bin/python3", "-IS", traffic.__file__)


def _answer_queries(server: socket.socket) -> None:
    with suppress(OSError):
        while True:
            wire, client = server.recvfrom(512)
            response = dns.message.make_response(dns.message.from_wire(wire))
            if response.question[0].rdtype.name == "A":
                response.answer.append(dns.rrset.from_text(f"{_NAME}.", 0, "IN", "A", _ADDRESS))
            server.sendto(response.to_wire(), client)


@contextmanager
def _site(bench: Workbench) -> Iterator[None]:
    """With a name server, which a mount namespace of this thread's makes the host's."""
    (settings := bench.folder / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    bench.call(["ip", "address", "add", f"{_ADDRESS}/32", "dev", "lo"])
    with (
        open("/proc/thread-self/ns/mnt", "rb") as former,
        socket.socket(type=socket.SOCK_DGRAM) as name_server,
        socket.create_server(("", _PORT)) as server,
    ):
        name_server.bind(("127.0.0.53", 53))
        threading.Thread(target=_answer_queries, args=[name_server], daemon=True).start()
        threading.Thread(target=traffic.serve, args=[server], daemon=True).start()
        here = os.getcwd()
        mounts.enter_following_namespace()
        try:
            bench.call(["mount", "--bind", settings, "/etc/resolv.conf"])
            yield
        finally:
            libc.setns(former.fileno(), libc.CLONE_NEWNS)
            os.chdir(here)


def _start(bench: Workbench, command: Command, flags: tuple[str, ...]) -> float:
    seconds = bench.time(bench.session(command, *flags))
    time.sleep(SECONDS_FOR_A_SPARE)
    return seconds


def _starts(bench: Workbench, title: str, command: Command, rounds: int, *, has_target: bool) -> Result:
    samples = interleaved(
        {name: partial(_start, bench, command, flags) for name, flags in _RULES.items()}, rounds
    )
    most = statistics.median(samples["default"]) + _MORE_AT_THE_START
    return Result(
        f"network: {title}", SECONDS, samples, dict.fromkeys([*_RULES][1:] if has_target else (), most)
    )


def _through_a_published_port(bench: Workbench, job: str, amount: int) -> float:
    flags = (*_PRIVATE, "--no-network", "--publish", f"{_PUBLISHED}:{_PORT}")
    line = bench.session([*_TRAFFIC, "serve", "127.0.0.1", str(_PORT)], *flags, "--quiet")
    with bench.start(line) as server:
        if not (server.stdout and server.stdout.readline()):
            raise BenchmarkError("the server in the session did not start")
        return float(bench.call([*_TRAFFIC, job, "127.0.0.1", str(_PUBLISHED), str(amount)]))


def _ways(bench: Workbench, job: str, amount: int) -> dict[str, Callable[[], float]]:
    """Each gives the job's seconds."""

    def run(host: str, flags: tuple[str, ...] | None) -> float:
        command = [*_TRAFFIC, job, host, str(_PORT), str(amount)]
        return float(bench.call(command if flags is None else bench.session(command, *flags)))

    return {
        "no session": partial(run, _NAME, None),
        **{name: partial(run, _NAME, flags) for name, flags in _RULES.items()},
        "host port": partial(run, "127.0.0.1", (*_PRIVATE, "--no-network", "--host-port", str(_PORT))),
        "published port": partial(_through_a_published_port, bench, job, amount),
    }


def measure(bench: Workbench, rounds: int, scale: float) -> Iterator[Result]:
    with arena(bench, "disk") as bench, _site(bench):
        with with_member(bench) as served:
            member = MEMBER.bench(served)
            yield _starts(member, "a member's `true`", ["true"], rounds, has_target=True)
            first = [*_TRAFFIC, "connections", _NAME, str(_PORT), "0"]
            yield _starts(member, "a member's Python that connects at once", first, rounds, has_target=False)
        yield _starts(bench, "root's `true`", ["true"], rounds, has_target=True)

        count, size, few = scaled(_CONNECTIONS, scale), scaled(_BYTES, scale), max(1, rounds // 6)
        times = interleaved(_ways(bench, "connections", count), few)
        each = {name: [1000 * seconds / count for seconds in samples] for name, samples in times.items()}
        most = statistics.median(each["no session"]) + _MORE_FOR_A_CONNECTION
        title = f"network: a lookup, a connect and one exchange; {count:,} in a row"
        yield Result(title, _MILLISECONDS, each, dict.fromkeys([*each][1:], most))

        times = interleaved(_ways(bench, "download", size), few)
        rates = {name: [8 * size / seconds / 1e9 for seconds in samples] for name, samples in times.items()}
        title = f"network: a download of {size >> 20:,} MiB"
        yield Result(title, _GIGABITS, rates, dict.fromkeys([*rates][1:], _LEAST_THROUGHPUT))
