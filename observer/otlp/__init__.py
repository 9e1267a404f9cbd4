"""Sends a record as an OpenTelemetry trace. Internal."""
