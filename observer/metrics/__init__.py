"""Counters, their files, and the Prometheus series. Internal."""
