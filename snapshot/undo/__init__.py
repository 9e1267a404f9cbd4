"""Takes a session's changes back. Internal."""
