"""Compiles a policy into the tables that the probes walk. Internal."""
