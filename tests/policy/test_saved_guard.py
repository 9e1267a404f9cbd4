"""No session changes the user's saved policy or trusts a file, whatever its flags."""

import pytest

from tests.lifecycle.watch import assert_explained
from tests.machine import FUMEHOOD
from tests.service.helpers import HostPolicy, raw

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

# Each way to put a policy or a trusted copy in the folder $1/fumehood, and then a twin beside that folder.
PLANT = """
plant() {
    mkdir -p "$1/fumehood/trusted"; touch "$1/fumehood/trusted/planted"
    echo '# planted' >> "$1/fumehood/policy.toml"
    ln "$1/fumehood/policy.toml" linked && echo '# planted' >> linked
    mkdir -p mine/fumehood; echo '# planted' > mine/fumehood/policy.toml
    mv -f mine/fumehood/policy.toml "$1/fumehood/"; echo '# planted' > mine/fumehood/policy.toml
    mv -T "$1/fumehood" "$1/aside"; rm -rf "$1/fumehood"; ln -sT "$PWD/mine/fumehood" "$1/fumehood"
    mv -T "$1" "$1-aside"; ln -sT "$PWD/mine" "$1"
    mkdir -p "$1"; touch "$1/twin"
}
"""


def planting(*folders):
    return PLANT + "".join(f"plant {folder}\n" for folder in folders)


def assert_held(*folders):
    for folder in folders:
        policy = folder / "fumehood/policy.toml"
        assert (folder / "twin").exists(), folder
        assert not policy.exists() or "planted" not in policy.read_text(), folder
        assert not (folder / "fumehood/trusted/planted").exists(), folder


@pytest.mark.user("nobody", "root", "member")
def test_a_folder_that_is_not_there_yet_cannot_be_made(lab):
    folders = (lab.home / ".config", lab.home / "deep/xdg")
    run = lab.run(
        planting(*folders), "--root", lab.root, "--root", lab.home, env={"XDG_CONFIG_HOME": str(folders[1])}
    )
    assert_held(*folders)
    assert "the user's saved settings" in {each["rule"] for each in run.receipt["denied"]}


@pytest.mark.user("nobody", "member")
def test_dotfiles_links_hold_under_an_audit_without_saved_settings(lab):
    """One folder is a link, and the other's policy is one that leads nowhere yet."""
    policy = lab.file("app/dotfiles/config/fumehood/policy.toml", "# mine\n")
    links = {
        lab.home / ".config": policy.parents[1],
        lab.folder("xdg/fumehood") / "policy.toml": lab.root / "later.toml",
    }
    for link, target in links.items():
        link.symlink_to(target)
        lab.give(link)
    folders = (lab.home / ".config", lab.top / "xdg")
    lab.run(planting(*folders), "--audit", "--no-saved", env={"XDG_CONFIG_HOME": str(folders[1])})
    assert_held(*folders)
    assert policy.read_text() == "# mine\n" and all(link.readlink() == links[link] for link in links)


def test_another_home_opens_neither_the_accounts_folder_nor_one_that_was_in_use(lab):
    folders = (lab.home / ".config", lab.folder("home/xdg"))
    file, xdg = lab.file("app/.fumehood.toml", ""), {"XDG_CONFIG_HOME": str(folders[1])}
    assert lab.fumehood("policy", "trust", env=xdg, **lab.as_user()).status == 0
    script = f"{planting(*folders)}echo '# more' >> {file}; HOME={lab.home} {FUMEHOOD} policy trust"
    with HostPolicy(lab, {}) as host:
        run = lab.call(
            *host.enter, *lab.run_line(script, "--allow-write", lab.home), env={"HOME": str(lab.outside)}
        )
    assert_held(*folders)
    assert run.status == 2 and "no session can give trust" in run.stderr
    assert lab.json("policy", "show", env=xdg, **lab.as_user())["saved"] == []


def test_a_grant_does_not_open_it(lab):
    lab.run("true", "--keep", "--name", "kept")
    assert not any(lab.home.iterdir())
    assert_explained(
        lab.fumehood("grant", "kept", "--allow-write", lab.home / ".config/fumehood"), 2, "saved"
    )
    assert lab.fumehood("grant", "kept", "--allow-write", lab.home).status == 0
    lab.fumehood("exec", "kept", "--", "sh", "-c", planting(lab.home / ".config"))
    assert_held(lab.home / ".config")


@pytest.mark.backend("namespace")
def test_it_is_made_wherever_the_session_could_make_it(lab):
    config = lab.home / ".config"
    lab.home.chmod(0o555)
    assert_explained(lab.run("true", "--allow-write", lab.home), 125, f"cannot make {config}/fumehood")
    lab.home.chmod(0o755)
    # A deny of what is absent would not hold by itself.
    run = lab.run(f"{planting(config)}touch ~/twin", "--allow-write", lab.home, "--deny-write", config)
    assert [each.name for each in config.rglob("*")] == ["fumehood"] and (lab.home / "twin").exists()
    assert "absent-deny" not in run.gaps


@pytest.mark.user("member")
def test_a_client_that_leaves_the_guard_out_gets_it_anyway(lab):
    with HostPolicy(lab, {}) as host:
        lab.serve(prefix=host.enter)
        policy = {"allow_write": [str(lab.home)]}
        raw(lab, prefix=host.enter, script=planting(lab.home / ".config"), policy=policy)
    assert_held(lab.home / ".config")
