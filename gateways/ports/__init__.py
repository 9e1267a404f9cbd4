"""The ports that join a private network and the host's loopback, in either direction. Internal."""
