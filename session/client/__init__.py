"""The caller's process: it plans a session, and stands in for the command while that runs. Internal."""
