"""What an agent runs inside its session: Claude Code's hook and the MCP server. Internal."""
