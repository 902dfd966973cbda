"""Finding the recorded reply to a request, and saying how a request that has none differs."""
