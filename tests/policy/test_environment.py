"""--scrub-env, and the variables that a policy sets."""

import pytest

pytestmark = [pytest.mark.native]
SECRETS = {
    "GITHUB_TOKEN": "hush-1",
    "MYSQL_PWD": "hush-4",
    "aws_secret_access_key": "hush-2",
    "DATABASE_URL": "postgres://app:hush-3@db/app",
}
HARMLESS = {"SSH_AUTH_SOCK": "/x", "GIT_AUTHOR_NAME": "x", "GIT_CONFIG_KEY_0": "a.b", "SITE": "https://a@b/"}
EVERY_ENVIRONMENT = "env; cat /proc/[0-9]*/environ 2>/dev/null; true"


def test_secret_shaped_variables_are_dropped_and_only_named(lab):
    environment = SECRETS | HARMLESS | {"MY_API_KEY": "kept-1"}
    run = lab.run(EVERY_ENVIRONMENT, "--scrub-env", "--keep-env", "MY_*", env=environment)
    assert "hush" not in run.stdout + run.stderr
    assert {f"{name}={value}" for name, value in HARMLESS.items()} | {"MY_API_KEY=kept-1"} <= {
        *run.stdout.splitlines()
    }
    assert run.receipt["dropped_env"] == sorted(SECRETS)
    assert "scrubbed  DATABASE_URL, GITHUB_TOKEN" in run.stderr
    assert not any(b"hush" in file.read_bytes() for file in lab.state.rglob("*") if file.is_file())
    assert "hush-1" in lab.run(EVERY_ENVIRONMENT, env=environment).stdout


@pytest.mark.user("root")
def test_a_command_that_joins_gets_the_same_treatment(lab):
    policy = lab.file("p.toml", '[env]\nscrub = true\ndefaults = { CACHE = "~/c", EDITOR = "ed" }\n')
    lab.run("true", "--keep", "--policy", policy)
    joined = lab.fumehood("exec", "last", "--", "env", env={"NPM_TOKEN": "hush", "EDITOR": "vi"})
    assert "hush" not in joined.stdout
    assert {f"CACHE={lab.home}/c", "EDITOR=vi"} <= set(joined.stdout.splitlines())
    assert lab.json("show", "last")["dropped_env"] == ["NPM_TOKEN"]
