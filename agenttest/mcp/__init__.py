"""The Model Context Protocol. `services/mcp.py` uses these modules to answer an agent's MCP requests.

- `messages` tells MCP from other HTTP, and reads and writes its messages.
- `taping` makes exchanges fit for a tape, and recorded messages fit for a later run.
- `stubs` has the replies that the gateway makes up in a server's place.

A stdio server speaks no HTTP, so three more modules bring it to the gateway:

- `stand_ins` puts a program in the server's place, and tells whether the agent went past it.
- `stand_in_main` is that program. It runs as the agent's child, and starts the real server when it is told to.
- `relay` is the gateway's back end for that real server.
"""
