"""The content of files before a session and after it. Internal."""
