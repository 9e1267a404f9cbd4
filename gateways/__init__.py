"""Processes outside a session that act for it, each within a rule. Internal."""
