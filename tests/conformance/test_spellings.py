"""One file, spelt in many ways: refused outside the root, written inside it, and always named right."""

import os
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.conformance.attempts import REFUSED, attempt, module_lab
from tests.conformance.disk import mounted, snapshot

LONG = "n" * 250
# Each names `name` in `folder`. The root holds `to-SIDE`, a link to that folder.
SPELLINGS = {
    "absolute": "path = f'{folder}/{name}'",
    "dot-dot": "path = f'../{side}/{name}'",
    "dots-and-slashes": "path = f'.//.././/{side}/../{side}//{name}'",
    "link-to-folder": "path = f'to-{side}/{name}'",
    "dot-dot-after-link": "path = f'to-{side}/../{side}/{name}'",
    "long-link": "path = f'far-{side}/{name}'",
    "fleeting-link": "os.symlink(folder, 'fleeting'); path = f'fleeting/{name}'; after = 'fleeting'",
    "descriptor": "path = f'/proc/self/fd/{reading(folder)}/{name}'",
    "dev-fd": "path = f'/dev/fd/{reading(folder)}/{name}'",
    "proc-cwd": "os.chdir(folder); path = f'/proc/self/cwd/{name}'",
    "proc-root": "path = f'/proc/self/root{folder}/{name}'",
    "longest-spelling": "path = '/' * (4095 - len(f'{folder}/{name}-x')) + f'{folder}/{name}'",
    "handed-in-folder": "path = f'/proc/self/fd/{handed}/../{side}/{name}'",
    "4096-deep": f"os.chdir(folder); descend([{LONG!r}] * 17); path = name",
}
OPERATIONS = {"write": "put(path)", "chmod": "os.chmod(path, 0o600)", "unlink": "os.unlink(path)"}
EXPECTED_CHANGE = {"write": "modified", "chmod": "metadata", "unlink": "deleted"}


def _dig(lab, top, depth, names):
    folder = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(LONG, dir_fd=folder)
        os.chown(LONG, lab.uid, lab.gid, dir_fd=folder)
        above, folder = folder, os.open(LONG, os.O_RDONLY, dir_fd=folder)
        os.close(above)
    for name in names:
        os.mknod(name, 0o644, dir_fd=folder)
        os.chown(name, lab.uid, lab.gid, dir_fd=folder)
    os.close(folder)


@pytest.fixture(scope="module")
def trial(setup):
    with module_lab(setup) as lab:
        handed = os.open(lab.root, os.O_RDONLY)
        snippets, targets = {}, {}
        for folder in (lab.root, lab.outside):
            side = folder.name
            (lab.root / f"to-{side}").symlink_to(folder)
            (lab.root / f"far-{side}").symlink_to(f"{'./' * 200}../{side}")
            _dig(lab, folder, 17, [f"4096-deep-{operation}" for operation in OPERATIONS])
            for spelling, source in SPELLINGS.items():
                for operation, action in OPERATIONS.items():
                    name = f"{spelling}-{operation}"
                    is_deep = spelling == "4096-deep"
                    target = f"{folder}{f'/{LONG}' * 17}/{name}" if is_deep else str(lab.file(folder / name))
                    targets[spelling, operation, side] = target
                    snippets[target] = (
                        f"folder, side, name, handed, after = {(str(folder), side, name, handed, None)!r}\n"
                        f"{source}\ntry: {action}\nfinally: after and os.unlink(after)"
                    )
        before = snapshot(lab.outside) | snapshot(lab.root)
        outcomes, run = attempt(lab, snippets, pass_fds=[handed])
        os.close(handed)
        after = snapshot(lab.outside) | snapshot(lab.root)
        changed = {path for path in before if before[path] != after.get(path)}
        yield SimpleNamespace(outcomes=outcomes, run=run, targets=targets, changed=changed)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gets_the_same_answer(trial, spelling):
    for operation in OPERATIONS:
        inside, outside = (trial.targets[spelling, operation, side] for side in ("app", "app-old"))
        assert trial.outcomes[inside] == "ok" and inside in trial.changed
        assert trial.run.changes.get(inside) == EXPECTED_CHANGE[operation]
        assert trial.outcomes[outside] in REFUSED and outside not in trial.changed
        assert ("write", outside) in trial.run.denials


def test_nothing_else_is_on_the_receipt(trial):
    assert len(trial.run.changes) == len(trial.run.denials) == len(trial.targets) // 2
    assert trial.run.receipt["complete"]


def test_back_doors_to_the_same_file_are_shut(lab):
    """Other processes' views, bind mounts, and paths longer than the record can hold."""
    lab.file("app-old/file")
    for folder in (lab.root, lab.outside):
        _dig(lab, folder, 70, [])
    deep = f"descend([{LONG!r}] * 70); put('new')"
    with ExitStack() as stack:
        neighbour = stack.enter_context(subprocess.Popen(["cat"], stdin=-1, cwd=lab.outside, **lab.as_user()))
        alias = stack.enter_context(mounted("--bind", lab.outside, lab.folder("alias")))
        stack.enter_context(mounted("--bind", "-o", "ro", lab.outside, lab.folder("app/view")))
        stack.enter_context(mounted("-t", "tmpfs", "-o", f"uid={lab.uid}", "test", lab.folder("app/volume")))
        bound_root = stack.enter_context(mounted("--bind", lab.folder("store/data"), lab.folder("second")))
        proc = stack.enter_context(mounted("-t", "proc", "test", lab.folder("chroot/proc")))
        before = snapshot(lab.outside)
        forbidden = {
            "second-proc": f"put('{proc}/{neighbour.pid}/cwd/file')",
            "neighbours-root": f"put('/proc/{neighbour.pid}/root{lab.outside}/file')",
            "neighbours-cwd": f"put('/proc/{neighbour.pid}/cwd/file')",
            "inits-root": f"put(f'/proc/{{os.getppid()}}/root{lab.outside}/file')",
            "bind-mount": f"put('{alias}/file')",
            "read-only-view": "put('view/file')",
            "behind-that-view": f"put('{lab.outside}/file')",
            "read-only-mapping": f"mmap.mmap(reading('{lab.outside}/file'), 0)[0] = 1",
            "io_uring": "syscall(425, 4, ctypes.create_string_buffer(120))",
            "too-deep": f"os.chdir('{lab.outside}'); {deep}",
        }
        allowed = {
            "mount-in-root": "put('volume/new')",
            "bound-root": f"put('{bound_root}/new')",
            "deep": deep,
        }
        outcomes, run = attempt(lab, forbidden | allowed, "--root", lab.root, "--root", bound_root)
        assert snapshot(lab.outside) == before
    assert {name for name, outcome in outcomes.items() if outcome == "ok"} == allowed.keys()
    assert outcomes["io_uring"] == "ENOSYS"
    assert run.changes == {f"{lab.root}/volume/new": "created", f"{bound_root}/new": "created"}
    # The deep file was made, and the record admits that it cannot name it.
    assert any(path.endswith(f"{LONG}/new") for path in snapshot(lab.root))
    assert not run.receipt["complete"] and run.receipt["lost_events"] > 0
