"""Pipes and other descriptors reach the command as they are."""

import os
import signal
import subprocess

import pytest

from tests.lab import wait_for

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
BYTES = {"encoding": None, "errors": None}
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


def test_binary_data_passes_whole_and_fumehood_speaks_on_stderr_alone(lab):
    data = os.urandom(3 << 20)
    run = lab.run("cat; echo aside >/dev/stderr; echo -n end >/dev/stdout", input=data, **BYTES)
    assert (run.status, run.stdout) == (0, data + b"end")
    assert run.stderr.startswith(b"aside\nfumehood: session ")


def test_quiet_says_nothing_even_of_a_denial(lab):
    run = lab.run("touch ../app-old/x 2>/dev/null; echo done", "--quiet")
    assert (run.status, run.stdout, run.stderr) == (0, "done\n", "")
    assert run.denials


def test_a_reader_that_leaves_gives_sigpipe(lab):
    client = lab.start(["yes"], stderr=subprocess.STDOUT)
    assert client.stdout.readline() == "y\n"
    client.stdout.close()
    assert client.wait() == 128 + signal.SIGPIPE


def test_the_far_end_sees_the_command_close_a_pipe(lab):
    client = lab.start(f"echo last; exec <&- >&-; {UNTIL_GO}", stdin=subprocess.PIPE)
    os.set_blocking(client.stdout.fileno(), False)
    seen = []
    wait_for(lambda: seen.append(client.stdout.buffer.raw.read(100)) or seen[-1] == b"", "the end of output")
    assert b"".join(filter(None, seen)) == b"last\n"

    def is_broken():
        try:
            os.write(client.stdin.fileno(), b"x")
        except BrokenPipeError:
            return True
        return False

    wait_for(is_broken, "the input to break")
    (lab.root / "go").touch()
    assert client.wait() == 0


@pytest.mark.parametrize(
    ("script", "flags"), [("sleep 600 &", ()), ("sleep 600 >/dev/null 2>&1 &", ("--keep",))]
)
def test_output_has_ended_when_run_returns(lab, script, flags):
    client = lab.start(script, "--quiet", *flags)
    assert client.wait() == 0
    for stream in (client.stdout, client.stderr):
        os.set_blocking(stream.fileno(), False)
        assert os.read(stream.fileno(), 100) == b""


@pytest.mark.parametrize("closed", ["0", "1", "2", "012"])
def test_closed_streams_stay_closed(lab, closed):
    script = (
        'for n in 0 1 2 3 4; do [ -e /proc/$$/fd/$n ] && open="$open$n"; done; touch "open-$open"; exit 3'
    )
    closing = " ".join(f"{number}<&-" for number in closed)
    run = lab.call("sh", "-c", f'exec "$@" {closing}', "sh", *lab.run_line(script))
    assert run.status == 3
    assert os.listdir(lab.root) == ["open-" + "".join(sorted(set("012") - set(closed)))]


def test_descriptors_keep_their_numbers_up_to_the_limit(lab):
    lab.file("app/top", "highest\n")
    line = lab.run_line(["bash", "-c", "cat <&63; ulimit -n; echo out >&9"], "--quiet")
    run = lab.call("bash", "-c", 'ulimit -Sn 64; exec "$@" 63<top 9>../app-old/log', "bash", *line)
    assert (run.status, run.stdout, run.stderr) == (0, "highest\n64\n", "")
    assert (lab.outside / "log").read_text() == "out\n"


def test_the_callers_limits_bind_the_command_and_not_the_record(lab):
    line = lab.run_line("ulimit -f; ulimit -n; for n in $(seq 20); do /bin/true; done")
    run = lab.call("sh", "-c", 'ulimit -Sf 1; ulimit -Sn 20; exec "$@"', "sh", *line)
    assert (run.status, run.stdout) == (0, "1\n20\n")
    receipt = lab.json("show", "last")
    assert (receipt["complete"], len(receipt["ran"])) == (True, 22)
