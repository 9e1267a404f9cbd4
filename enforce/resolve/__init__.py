"""Works out what the rules mean on this host's disk. Internal."""
