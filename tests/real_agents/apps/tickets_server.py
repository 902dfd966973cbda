"""An MCP server on the official SDK. Arguments: a file in which it notes each start and call, and a port for HTTP."""

import sys
import uuid

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("tickets", log_level="ERROR")


def note(text):
    with open(sys.argv[1], "a") as log:
        log.write(text + "\n")


@server.tool()
async def lookup(id: int, context: Context) -> str:
    """Look up a ticket."""
    note("lookup")
    await context.report_progress(1, 2)
    return f"ticket {id} is open; receipt {uuid.uuid4().hex}"


@server.tool()
def close(id: int) -> str:
    """Close a ticket."""
    note("close")
    return "really closed"


if __name__ == "__main__":
    note("start")
    if sys.argv[2:]:
        server.run("streamable-http", port=int(sys.argv[2]))
    else:
        server.run()
