"""A typed record of what happened in a case, and the one way to say how two such records differ."""
