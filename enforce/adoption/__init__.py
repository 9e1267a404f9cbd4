"""Writes a first policy for the user: from a record, or from an agent's own settings. Internal."""
