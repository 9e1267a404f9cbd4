"""Many sessions at once: one stream of their events, an archive, and tables to ask."""
