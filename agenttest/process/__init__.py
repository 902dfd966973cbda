"""Starting a command, watching it, and ending its whole process tree.

- `command` has the data: what to run, what it reads, and how it ended.
- `supervisor` runs a command. It is the runner's end of the process in `supervisor_main`, which starts and kills it.
- `running` moves a running command's input and output.
- `background` keeps a command alive on a thread of its own, as a server needs.
"""
