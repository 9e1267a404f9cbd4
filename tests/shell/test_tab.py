"""Presses Tab in real shells, and then has each shell say which words its line holds."""

import os
from contextlib import closing

import pytest

from tests.client.screen import Screen
from tests.lab import SYSTEM_PATH, Lab, wait_for
from tests.machine import FUMEHOOD
from tests.shell.records import HOSTILE, store_summary

pytestmark = [pytest.mark.native, pytest.mark.privileged]

LIBRARY = "source /usr/share/bash-completion/bash_completion"
COMPINIT = "bindkey -e; autoload -U compinit; compinit -u -D"
# The shell, and how it loads the script: as the manual says, or from a folder as the package has it.
SHELLS = {
    "bash": ("bash --norc", "source <(fumehood completion bash)"),
    "zsh": ("zsh -f", f"{COMPINIT}; source <(fumehood completion zsh)"),
    "fish": ("fish", "fumehood completion fish | source"),
    "bash-folder": (
        "bash --norc",
        f"mkdir ~/completions; fumehood completion bash >~/completions/fumehood; {LIBRARY}; "
        "BASH_COMPLETION_USER_DIR=~",
    ),
    "zsh-folder": ("zsh -f", f"fumehood completion zsh >~/_fumehood; fpath+=(~); {COMPINIT}"),
}
# What is typed before the Tab, and what the last word then is.
CASES = {
    "policy sch": "schema",
    "run --deny-so": "--deny-socket",
    "run --backend=name": "--backend=namespace",
    "run --root fo": "folder",
    "run --policy=folder/in": "--policy=folder/inner file",
    "run --deny-exec spe": "speak",
    "run --label a=b:c -- spe": "speak",
    "show ap": "api",
    "show x": f"x{HOSTILE}",
    "rm --state-dir=~/other 'we": "web",
    "rm ev": "ev",
}
FROM_A_FOLDER = {
    "show ap": "api",
    "run --label a=b:c -- fumehood run --backend=name": "--backend=namespace",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab(shell):
    with closing(Lab("auto", "nobody")) as lab:
        said = lab.file("home/said", "")
        lab.file("bin/speak", f'#!/bin/sh\nfor last; do :; done; echo "${{last%/}}" >>{said}\n', 0o755)
        lab.file("bin/sudo", "#!/bin/sh\ntouch pwned\n", 0o755)
        lab.file(f"bin/rare{HOSTILE}", "#!/bin/sh\n", 0o755)
        (lab.top / "bin/fumehood").symlink_to(FUMEHOOD)
        for name in ("folder/inner file", "for-no-root", f"x{HOSTILE}"):
            lab.file(f"app/{name}")
        # Else fish starts to read all the man pages, in the background.
        lab.folder("home/.local/share/fish/generated_completions")
        store_summary(lab.state, "aaaa01", "api", lab.uid, [HOSTILE])
        store_summary(lab.state, "aaaa02", f"evil{HOSTILE}", lab.uid)
        store_summary(lab.state, "aaaa03", "apart", lab.uid + 1)
        os.chmod(lab.state / "sessions/aaaa03", 0o700)
        store_summary(lab.home / "other", "bbbb01", "web", lab.uid)

        as_user = ("setpriv", f"--reuid={lab.uid}", f"--regid={lab.gid}", "--clear-groups")
        with closing(Screen(lab, {"PATH": f"{lab.top}/bin:{SYSTEM_PATH}"}, as_user, lab.uid)) as screen:

            def last_word(keys):
                said.write_text("")
                screen.type(keys)
                return wait_for(said.read_text, f"{keys!r} to run").removesuffix("\n")

            program, loading = SHELLS[shell]
            screen.type(f"exec {program}")
            assert last_word(f"{loading}; speak ready") == "ready"
            cases = FROM_A_FOLDER if "folder" in shell else CASES
            # Ctrl-A, so that the line becomes the arguments of `speak`.
            assert {line: last_word(f"fumehood {line}\t\x01speak ") for line in cases} == cases, screen.text()
            if cases is CASES:
                assert last_word("fumehood run --deny-exec rare\t\x01speak ") in ("rare", f"rare{HOSTILE}")
        assert not (lab.root / "pwned").exists()
