"""Writes a first policy from a record. Internal."""
