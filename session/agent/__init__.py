"""What the supervisor tells the agent in its session. Internal."""
