"""Writes, reads, verifies and bundles effect logs. Internal."""
