"""Build a workspace, snapshot it, and say what changed."""
