"""The processes of a session that are not root's: its client and its supervisor. Internal."""
