"""`draft`: from a prompt to a case."""
