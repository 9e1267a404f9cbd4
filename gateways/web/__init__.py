"""The HTTP proxy for listed hosts, and the gateway that keeps API keys outside the session. Internal."""
