"""Writes, reads, verifies and bundles effect logs. Internal."""

# Of a log's size. They are here so that a start can check a cap without importing the writer.
DEFAULT_CAP, SMALLEST_CAP = 1 << 30, 1 << 20
