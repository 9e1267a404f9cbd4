"""Thin wrappers over the kernel's interfaces, with no policy in them. Internal."""
