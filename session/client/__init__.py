"""The caller's process: who called, and their terminal and signals while a command runs. Internal."""
