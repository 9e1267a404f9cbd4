"""The Docker gateway, which judges each call of the Engine API. Start at `server`. Internal."""
