"""The variables that keep git and pnpm working under the rules, with no change to a file of the user's."""

import os
import re

from fumehood.base.files import real_path
from fumehood.enforce.resolve.git_ignores import SETTINGS_VARIABLE, ReadableFiles, exclusions
from fumehood.policy.model import Scratch
from fumehood.policy.rules import Rules
from fumehood.protocol.plan import SessionPlan

_PNPM_STORE = "pnpm_config_store_dir"


def tool_variables(plan: SessionPlan, rules: Rules) -> dict[str, str]:
    """Call it before the session's first command, which could put links in $TMPDIR."""
    return _for_git(plan, rules) | _for_pnpm(plan, rules)


def _for_pnpm(plan: SessionPlan, rules: Rules) -> dict[str, str]:
    """Unless told where its store is, it tries a hard link beside it, and on failing starts another store."""
    given, home = plan.environment.get, plan.policy.home
    data = given("XDG_DATA_HOME") or f"{home}/.local/share"
    store = f"{given('PNPM_HOME') or f'{data}/pnpm'}/store"
    if not os.path.isdir(store) or real_path(store) not in plan.policy.allow_write:
        return {}
    settings = f"{given('XDG_CONFIG_HOME') or f'{home}/.config'}/pnpm/config.yaml"
    files = (settings, *(f"{root}/pnpm-workspace.yaml" for root in plan.policy.roots))
    has_own = any("storeDir" in text for text in map(ReadableFiles(rules).read, files))
    return {} if has_own or _PNPM_STORE in map(str.lower, plan.environment) else {_PNPM_STORE: store}


def _as_pattern(path: str) -> str:
    """A line cannot hold a line break, so any character stands for one."""
    return re.sub(r"[\r\n]", "?", re.sub(r"[][*?\\ ]", r"\\\g<0>", path))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _write(path: str, text: str) -> None:
    with open(path, "xb") as file:
        file.write(os.fsencode(text))


def _for_git(plan: SessionPlan, rules: Rules) -> dict[str, str]:
    """Has it pass over the hidden files that it does not track.

    GIT_CONFIG_KEY_N would not do: agents drop variables with KEY in their names, and then git stops.
    """
    wanted = [each for each in exclusions(rules, plan.matches, plan.environment) if not each.obstacle]
    if not wanted:
        return {}
    folder, sections = f"{Scratch(plan.policy.scratch or '').temporary}/.fumehood-git", []
    os.mkdir(folder, 0o700)
    for number, each in enumerate(wanted):
        ours = "".join(f"/{_as_pattern(os.path.relpath(path, each.top))}\n" for path in each.paths)
        patterns, settings = f"{folder}/{number}.ignore", f"{folder}/{number}.config"
        _write(patterns, f"{each.users_own}\n# Hidden in this Fumehood session\n{ours}")
        _write(settings, f"[core]\nexcludesFile = {_quoted(patterns)}\n")
        condition = _quoted(f"gitdir:{_as_pattern(each.git_folder)}")
        sections.append(f"[includeIf {condition}]\npath = {_quoted(settings)}\n")
    _write(f"{folder}/config", "".join(sections))
    setting = f"include.path={folder}/config".replace("'", "'\\''")
    return {SETTINGS_VARIABLE: f"'{setting}'"}
