"""After a session: announcing its end, clearing up for a dead supervisor, deleting a record. Internal."""
