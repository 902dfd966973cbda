"""A stdio MCP server whose one tool never gives the same result twice."""

import time

from mcp.server import MCPServer

server = MCPServer("clock")


@server.tool()
def clock() -> str:
    """Return the time, in nanoseconds since the epoch."""
    return str(time.time_ns())


if __name__ == "__main__":
    server.run()
