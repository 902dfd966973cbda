"""Starting a command, watching it, and ending its whole process tree."""
