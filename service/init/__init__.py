"""The session's first process, and the commands that it forks. Internal."""
