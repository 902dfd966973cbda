"""The agent as a supervised child process: its launch, its output and its events."""
