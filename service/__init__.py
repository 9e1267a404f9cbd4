"""All that runs as root: the service, each session's monitor and init, and what they make. Internal."""
