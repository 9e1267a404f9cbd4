"""One session's life: launch, supervisor, init and state folder. Internal."""
