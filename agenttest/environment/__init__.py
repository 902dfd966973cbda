"""What stands around a case: its network, and the watch on the project's folder."""
