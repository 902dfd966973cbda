"""Altered model replies, to see whether a suite notices them."""
