"""The plugins that `fumehood setup` copies to agents which have no command hooks."""
