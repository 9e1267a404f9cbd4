"""Listed names for programs that use no proxy: their DNS queries, and their connects. Internal."""
