"""Judges each call of the Docker Engine API. Internal."""
