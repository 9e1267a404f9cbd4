"""Keeps a session's record while it lives, and ends it. Runs as the service account. Internal."""
