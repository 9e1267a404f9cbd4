"""The processes of a session: its client, its supervisor and its init. Internal."""
