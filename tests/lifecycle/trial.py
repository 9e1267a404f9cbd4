"""A command that tries three refused acts and their allowed twins, each time that it is asked."""

import json
import shutil
import subprocess

from tests.lab import PYTHON
from tests.lifecycle.watch import read_line

_SOURCE = """
import json, os, socket, subprocess, sys

def works(act, path):
    try:
        act(path)
    except OSError:
        return False
    return True

def write(path):
    with open(path, "a") as file:
        file.write("x")

def connect(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(path)

def run(path):
    subprocess.run([path], check=True)

print("ready", flush=True)
for line in sys.stdin:
    if line != "try\\n":
        sys.exit(int(line))
    acts = (write, write, connect, connect, run, run)
    print(json.dumps(list(map(works, acts, sys.argv[1:]))), flush=True)
"""


class Trial:
    def __init__(self, lab):
        self.lab = lab
        self.files = lab.file("app/allowed", ""), lab.file("app-old/refused", "")
        self.sockets = lab.folder("open") / "socket", lab.folder("shut") / "socket"
        self.listeners = list(map(lab.listen, self.sockets))
        self.programs = lab.folder("bin") / "allowed", lab.folder("bin") / "refused"
        for program in self.programs:
            shutil.copy("/bin/true", program)
        self.flags = ("--allow-socket", self.sockets[0], "--deny-exec", self.programs[1])
        self.command = [*PYTHON, "-c", _SOURCE, *map(str, (*self.files, *self.sockets, *self.programs))]
        self.denials = {
            ("write", str(self.files[1])),
            ("connect", str(self.sockets[1])),
            ("exec", str(self.programs[1])),
        }

    def start(self, *flags, **options):
        self.client = self.lab.start(self.command, *self.flags, *flags, stdin=subprocess.PIPE, **options)
        assert read_line(self.client.stdout) == "ready"
        return self.client

    def say(self, line):
        self.client.stdin.write(f"{line}\n")
        self.client.stdin.flush()

    def check(self):
        self.say("try")
        self.judge(read_line(self.client.stdout))

    def judge(self, answer):
        assert json.loads(answer) == [True, False] * 3
        assert [file.read_text() for file in self.files] == ["x", ""]
        assert [listener.arrivals() for listener in self.listeners] == [1, 0]
        self.files[0].write_text("")


def denials_in(receipt):
    return {(denial["kind"], denial["target"]) for denial in receipt["denied"]}
