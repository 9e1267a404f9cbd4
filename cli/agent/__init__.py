"""What an agent runs inside its session, the hook and the MCP server, and how it is set up to. Internal."""
