"""Starts a session, keeps its record while it lives, and ends it. Internal."""
