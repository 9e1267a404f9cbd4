"""Puts the hook and the MCP server into an agent's settings, and takes them out again."""
