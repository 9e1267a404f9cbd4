"""The messages between Fumehood's processes, and the sockets that carry them. Internal."""
