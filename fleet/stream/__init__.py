"""`fumehood events`. The effect logs are the queue, so no session ever waits for a reader."""
