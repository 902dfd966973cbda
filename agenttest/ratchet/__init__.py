"""The ratchet: what the committed suites check, against a baseline."""
