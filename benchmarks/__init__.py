"""Measurements against the project's targets. They print figures; no test depends on a time."""
