"""The two back ends, which hold a session to its policy. Internal."""
