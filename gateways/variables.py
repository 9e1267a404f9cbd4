"""The environment variables that lead a session's programs to its gateways. A value of None unsets one."""

from collections.abc import Mapping

from fumehood.policy.hosts import HostRules
from fumehood.policy.model import Credential, Policy, Scratch

PLACEHOLDER = "fumehood-placeholder-the-key-stays-outside"
_PROXIES = ("http_proxy", "https_proxy")
# Each of these would win over the ones that are set here.
_OTHER_PROXIES = (
    "all_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "npm_config_noproxy",
    "pip_proxy",
)
_OTHER_ENGINES = ("DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_TLS", "DOCKER_CERT_PATH", "CONTAINER_HOST")


def _in_both_cases(names: tuple[str, ...], value: str | None) -> dict[str, str | None]:
    return {spelling: value for name in names for spelling in (name, name.upper())}


def gateway_variables(
    policy: Policy, scratch: Scratch, proxy_port: int | None, key_ports: Mapping[Credential, int]
) -> dict[str, str | None]:
    variables: dict[str, str | None] = {}
    if proxy_port:
        listed = sorted(str(address) for address, _ in HostRules(policy).addresses())
        direct = ",".join(dict.fromkeys(["localhost", "127.0.0.1", "::1", *listed]))
        variables |= _in_both_cases(_OTHER_PROXIES, None) | _in_both_cases(("no_proxy",), direct)
        variables |= _in_both_cases(_PROXIES, f"http://127.0.0.1:{proxy_port}") | {"NODE_USE_ENV_PROXY": "1"}
    for credential, port in key_ports.items():
        variables |= {
            credential.variable: PLACEHOLDER,
            credential.base_url_variable: f"http://127.0.0.1:{port}",
        }
    if policy.docker_socket:
        variables |= dict.fromkeys(_OTHER_ENGINES) | {"DOCKER_HOST": f"unix://{scratch.docker_socket}"}
        # buildx keeps builders there, and one that a session made would be used outside it.
        variables["BUILDX_CONFIG"] = f"{scratch.temporary}/buildx"
        # That container needs the engine's own socket, to clear up as the gateway does anyway.
        variables["TESTCONTAINERS_RYUK_DISABLED"] = "true"
    return variables


def without_proxy_for_loopback(environment: Mapping[str, str]) -> dict[str, str | None]:
    """Where the caller's own proxy stays, it must not be sent what is meant for a gateway."""
    spared = environment.get("no_proxy") or environment.get("NO_PROXY")
    has_proxy = any(environment.get(name) for name in _in_both_cases((*_PROXIES, "all_proxy"), None))
    return _in_both_cases(("no_proxy",), ",".join(filter(None, [spared, "127.0.0.1"]))) if has_proxy else {}


def has_tls_proxy(environment: Mapping[str, str]) -> bool:
    urls = (value for variable, value in environment.items() if variable.lower().endswith("_proxy"))
    return any(url.strip().lower().startswith("https://") for url in urls)
