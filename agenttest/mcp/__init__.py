"""The Model Context Protocol: its messages, scripted servers, and the stand-in for a stdio server."""
