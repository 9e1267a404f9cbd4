"""The proxy for listed hosts, and the gateway that keeps keys outside. Internal."""
