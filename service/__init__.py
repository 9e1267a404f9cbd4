"""What root makes on the host for a session, and takes down again. Internal."""
