"""Cgroups that a session follows beside its own: its containers', or the one that it is attached to."""
