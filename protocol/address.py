"""Where the service listens. A client reads this before it imports anything else."""

DEFAULT_SOCKET = "/run/fumehood/service.sock"
