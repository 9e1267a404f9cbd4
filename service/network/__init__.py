"""Root's part of a session's network: the gateway's listeners, a private namespace, and pasta. Internal."""
