"""What any process may read of the sessions: the state folder, and a session's own policy. Internal."""
