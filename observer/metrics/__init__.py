"""Counters, their files, and the Prometheus series. Internal."""

SUMMARY_NAME = "summary.json"  # a record has it once it counts
