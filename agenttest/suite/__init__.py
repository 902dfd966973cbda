"""From YAML files to validated, typed suites and agent definitions."""
