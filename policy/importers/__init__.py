"""Writes a first policy from an agent's own settings. Internal."""
