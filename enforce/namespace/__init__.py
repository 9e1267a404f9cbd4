"""The back end that denies with mounts. Internal."""
