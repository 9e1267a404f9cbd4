"""Git as a person and a session use it."""

AS_SOMEONE = 'git() { command git -c user.name=t -c user.email=t@example.org "$@"; }; set -e; '


def person(lab, script):
    done = lab.call("sh", "-c", AS_SOMEONE + script, **lab.as_user())
    assert done.status == 0, done.stdout + done.stderr
    return done.stdout


def session(lab, script):
    run = lab.run(AS_SOMEONE + script, "--snapshot")
    assert run.status == 0, run.stderr


def history(lab, folder="."):
    return person(lab, f"cd {folder}; git fsck --no-dangling >&2; git log --format=%s").split()
