"""Which programs open which secrets on an ordinary day. This sorts reads for a reviewer, and refuses none."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fumehood.base.files import real_path
from fumehood.policy.tool_habits import script_name

_NODE_TOOLS = r"npm|npx|pnpm|pnpx|yarn|yarnpkg|corepack|bun|bunx|deno"
_PYTHON_TOOLS = r"pip[\d.]*|pipx|pipenv|uv|uvx|poetry|pdm|hatch|twine|flit|conda|mamba"
_GIT = r"git|git-remote-\w+|git-credential-[\w-]+|git-lfs"
_CONTAINERS = r"docker|docker-[\w-]+|podman|buildah|skopeo|nerdctl|crane|helm|oras"
_CLUSTERS = r"kubectl|helm|k9s|kustomize|kind|minikube|k3s|oc|flux|argocd|skaffold|talosctl|tsh"
_PROVISIONERS = r"terraform|terraform-provider-.*|tofu|pulumi|pulumi-.*|packer|ansible[\w-]*|sops|rclone"
_SHELLS = r"bash|zsh|fish|ksh|nu|atuin"
_BROWSERS = r"firefox[\w-]*|librewolf|zen|thunderbird|chrome|chromium[\w-]*|brave|msedge|opera|vivaldi[\w-]*"
# A pattern for a secret's path, or for its spelling in a preset, and one for the programs that it belongs to.
_PAIRS = {
    r"/\.ssh/|:ssh-keys": r"ssh|ssh-add|ssh-keygen|ssh-agent",
    r"\.gnupg|GNUPGHOME|\.password-store|PASSWORD_STORE|/gopass": r"gpg[\w-]*|keyboxd|dirmngr|pass|gopass",
    r"/keyrings|/kwalletd|/python_keyring": r"gnome-keyring-daemon|kwalletd\d*|keyring",
    r"git-credentials|/git/credentials": _GIT,
    r"/gh/|GH_CONFIG|/glab-cli|/hub\b": r"gh|glab|hub",
    r"\.netrc": rf"{_GIT}|{_PYTHON_TOOLS}|curl|wget|go|bazel",
    r"\.npmrc|\.yarnrc|/pnpm/": _NODE_TOOLS,
    r"\.pypirc|/pypoetry/|/uv/": _PYTHON_TOOLS,
    r"cargo\}?/credentials": r"cargo",
    r"gem/credentials|\.bundle/": r"gem|bundler?",
    r"\.m2/|\.gradle": r"java|mvnw?|gradlew?",
    r"\.nuget/": r"dotnet|nuget",
    r"composer/": r"composer",
    r"\.hex/": r"beam\.smp",
    r"\.docker|DOCKER_CONFIG|REGISTRY_AUTH|/containers/|/helm/": _CONTAINERS,
    r"\.kube|KUBECONFIG|\.minikube|\.talos|\.tsh|/argocd|/k3s|kubernetes\.io": f"{_CLUSTERS}|{_PROVISIONERS}",
    r"\.aws|AWS_|\.boto|s3cfg|s3fs": rf"aws|aws-[\w-]+|sam|cdk|eksctl|s3cmd|s3fs|gsutil|{_PROVISIONERS}",
    r"/gcloud|GOOGLE_APP|CLOUDSDK|\.gsutil": rf"gcloud|gsutil|bq|gke-gcloud-auth-plugin|{_PROVISIONERS}",
    r"\.azure|AZURE_": rf"az|azure\.cli|{_PROVISIONERS}",
    r"\.terraform|\.pulumi|/rclone|/sops/|SOPS_|\.vault-token": f"vault|{_PROVISIONERS}",
    r"\.pgpass|\.pg_service|\.psql_history": r"psql|pg_\w+|createdb|dropdb",
    r"\.my\.cnf|\.mylogin|\.mysql_history": r"mysql\w*|mariadb[\w-]*",
    r"huggingface|HF_HOME": r"hf|huggingface-cli",
    r"sh_history|zhistory|histfile|HISTFILE|/atuin|/nushell/": _SHELLS,
    r"\.python_history": r"python[\d.]*",
    r"\.node_repl_history": r"node",
    r"\.sqlite_history|\.rediscli_history": r"sqlite3|redis-cli",
    r"(?i)mozilla|librewolf|\.zen|thunderbird|chrom|brave|edge|/opera|vivaldi|\bpki\b": _BROWSERS,
    r"/1Password|/op\b|/Bitwarden": r"op|1password|bw",
    r"firebase-tools": r"firebase",
    r"com\.vercel": r"vercel",
    r"\.fly/": r"flyctl",
    r"\.databrickscfg": r"databricks",
    r"\.snowflake": r"snow|snowsql",
    r"\.bluemix": r"ibmcloud",
    r"\.claude|CLAUDE_CONFIG": r"claude",
    r"\.codex|CODEX_HOME": r"codex",
    r"GEMINI_CLI": r"gemini",
    r"copilot|COPILOT_HOME": r"copilot",
    r"HERMES_HOME": r"hermes",
    r"/cursor/": r"cursor-agent",
}
# What loads a project's .env files by design. They are often installed in the project itself.
_LOADERS = (
    rf"{_GIT}|{_CONTAINERS}|direnv|just|task|make|mise|uv|pipenv|poetry|bun|deno|dotenv|vite|vitest|next|nuxt"
    r"|astro|prisma|jest|playwright|py\.?test|flask|manage|uvicorn|gunicorn|fastapi|rails|artisan"
    r"|aider|gemini|hermes"
)
_INTERPRETERS = r"node(?:js)?|bun|python[\d.]*|pypy\d*|ruby[\d.]*|php[\d.]*|perl|(?:ba|da)?sh"
# Where an agent's program has a version or a common word for a name.
_AGENTS_PATHS = {
    r"/claude/versions/|/@anthropic-ai/claude-code[\w-]*/": "claude",
    r"/@openai/codex[\w-]*/|/codex-[\w-]+-linux-\w+$": "codex",
    r"/@google/gemini-cli/": "gemini",
    r"/@github/copilot[\w-]*/|/copilot/pkg/": "copilot",
    r"/opencode-[\w-]+/bin/": "opencode",
}
_INSTALLERS, _INSTALLING = rf"{_NODE_TOOLS}|{_PYTHON_TOOLS}|gem|bundler?", r"i|install|ci|add|sync|update"
_WORDS_LOOKED_AT = 6


class Program(NamedTuple):
    exe: str
    words: tuple[str, ...]  # its first arguments
    cwd: str
    is_installing: bool  # it runs beneath a package manager that installs
    sends_netrc: bool  # as data, though curl and wget also sign in with that file

    @classmethod
    def started(cls, exe: str, argv: Sequence[str], cwd: str, parent: "Program | None") -> "Program":
        words = tuple(word[:4096] for word in argv[1 : 1 + _WORDS_LOOKED_AT])
        is_installing = parent is not None and (parent.is_installing or parent._installs())
        sends_netrc = exe.endswith(("/curl", "/wget")) and any(
            "netrc" in word and not word.startswith("--netrc") and before != "--netrc-file"
            for before, word in pairwise(argv)
        )
        return cls(exe, words, cwd, is_installing, sends_netrc)

    def _installs(self) -> bool:
        return any(re.fullmatch(_INSTALLING, word) for word in self.words) and any(
            re.fullmatch(_INSTALLERS, name) for name in self.names(lambda _: True)
        )

    def _script(self) -> str | None:
        """None for code that is given on the command line, or after an option that could load some."""
        words = iter(self.words)
        for word in words:
            if word == "-m":
                return next(words, None)
            if not re.fullmatch(r"-[BEIOPSsu]+|--no-[\w-]+|--max-old-space-size=\d+", word):
                return None if word.startswith("-") else os.path.join(self.cwd, word)
        return None

    def names(self, is_believed: Callable[[str], bool]) -> Iterator[str]:
        """Those of its file, and of the script that it runs. A program chooses its own argv[0]."""
        paths = [self.exe]
        if re.fullmatch(_INTERPRETERS, os.path.basename(self.exe)) and (script := self._script()):
            real = (real_path(script) or script) if script.startswith("/") else script
            paths += [script, real] if is_believed(real) and is_believed(os.path.normpath(script)) else []
        for path in paths:
            yield script_name(path)
            yield from (name for pattern, name in _AGENTS_PATHS.items() if re.search(pattern, path))


def _owners(path: str, origin: str) -> Iterator[str]:
    yield from (programs for secret, programs in _PAIRS.items() if re.search(secret, f"{origin} {path}"))
    # Most other tools keep their credentials under their own name, as in ~/.kaggle or ~/.config/doctl.
    if own := re.match(r"(?:~|\$\{XDG_\w+:-[^}]*\})/\.?([\w-]+)", origin):
        yield re.escape(own[1])


def is_expected(program: Program, path: str, origin: str, is_unchanged: Callable[[str], bool]) -> bool:
    """A program that the session made or changed could be anything, whatever its name."""
    if program.sends_netrc or not is_unchanged(program.exe):
        return False
    if origin.startswith(":roots/"):
        names = program.names(lambda _: True)
        is_told_to = program.exe.endswith("/node") and any(w.startswith("--env-file") for w in program.words)
        return not program.is_installing and (is_told_to or any(re.fullmatch(_LOADERS, n) for n in names))
    names = program.names(is_unchanged)
    owners = list(_owners(path, origin))
    return any(re.fullmatch(owner, name) for name in names for owner in owners)
