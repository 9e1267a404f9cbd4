"""In the supervisor: from the ring's records to the log's events. Internal."""
