"""report.json: its format, and how it is written, read, checked, merged and compared."""
