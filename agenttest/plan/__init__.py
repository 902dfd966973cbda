"""From suites and options to the cases to run."""
