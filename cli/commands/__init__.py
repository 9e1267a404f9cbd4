"""One module for each command. Internal."""
