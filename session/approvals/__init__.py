"""What waits for a decision while a session runs: asks, grants and held execs. Internal."""
