"""Reads a log as a timeline, and judges it by another policy. Internal."""
