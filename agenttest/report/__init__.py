"""Receipts: their format, how they are written and read, and how they are shown."""
