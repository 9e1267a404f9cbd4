"""An agent's settings, imported, printed and loaded again."""

import json
import os
import shlex
import tomllib

from fumehood.policy.combine import HostView, combine
from fumehood.policy.commands import CommandRules
from fumehood.policy.hosts import HostRules
from fumehood.policy.importers.settings_file import import_text
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.rules import Rules
from fumehood.policy.sources.gather import gather
from fumehood.policy.sources.toml_text import policy_toml
from fumehood.policy.sources.validation import validate

HOME, ROOT = "/home/u", "/srv/app"
PROJECT, USER = f"{ROOT}/.claude/settings.json", f"{HOME}/.claude/settings.json"
SECRET = "hunter2Secret"


class Outcome:
    def __init__(self, text, file, project=None, **environment):
        self.imported = import_text(text, file, {"HOME": HOME, **environment}, project)
        self.text = policy_toml(self.imported.rule_source, list(self.imported.report()))
        document = tomllib.loads(self.text)
        validate(document, "imported.toml")
        self.rule_source = RuleSource(source="imported.toml", folder="/elsewhere").with_document(document)
        rule_sources = gather(self.rule_source, []).rule_sources
        self.rules = Rules(combine(rule_sources, HostView(), Policy(roots=(ROOT,), home=HOME, cwd=ROOT))[0])

    def may(self, action, path):
        return self.rules.allows(action, os.path.join(ROOT, path))

    def stops(self, command):
        argv = shlex.split(command)
        match = CommandRules(self.rules.policy).match(argv[:1], argv)
        return bool(match) or argv[0] in self.rule_source.deny_exec

    def keys(self, verdict):
        return [key for notice in self.imported.notices if notice.verdict is verdict for key in notice.keys]

    def says(self, verdict, part):
        return any(part in key for key in self.keys(verdict))


def claude(file=PROJECT, **settings):
    return Outcome(json.dumps(settings), file)


def codex(text):
    return Outcome(text, f"{HOME}/.codex/config.toml")


def profile(filesystem, head='extends = ":workspace"'):
    return codex(
        f'default_permissions = "p"\n[permissions.p]\n{head}\n[permissions.p.filesystem]\n{filesystem}'
    )


def reaches(outcome, name, port=443):
    policy = outcome.rules.policy
    return not policy.limits_network or bool(HostRules(policy).rule_for(name, port))


def inline_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {inline_toml(each)}' for key, each in value.items()) + "}"
    return f"[{', '.join(map(inline_toml, value))}]" if isinstance(value, list) else json.dumps(value)
