"""After a session: announcing its end, clearing up for a dead supervisor, pruning records. Internal."""
