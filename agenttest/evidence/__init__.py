"""What was seen of a case, and how tool calls and routes are read from it."""
