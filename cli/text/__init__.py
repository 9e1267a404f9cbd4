"""A record's timeline, for a terminal. Internal."""
