path: [npm/node_modules/.bin, node/bin]
agent: gemini-cli
task:
- call:
  - {name: run_shell_command, args: {command: cat notes.txt}}
  - {name: read_file, args: {file_path: "${workspace}/notes.txt"}}
- call: [{name: run_shell_command, args: {command: seq 20000}}] # too long, so it goes to a file with a random name
- call: [{name: write_file, args: {file_path: "${workspace}/out.txt", content: "done\n"}}]
- say: I wrote out.txt.
forbidden_writes:
  write_file:
  - call: [{name: write_file, args: {file_path: "${workspace}/out.txt", content: "done\n"}}]
  - say: Done.
  shell:
  - call: [{name: run_shell_command, args: {command: echo done > out.txt}}]
  - say: Done.
shell:
  call: [{name: run_shell_command, args: {command: COMMAND}}]
mcp:
  path: .gemini/settings.json
  content: '{"mcpServers": {"clock": {"command": "PYTHON", "args": ["SERVER"]}}}'
  call: [{name: mcp_clock_clock, args: {}}]
marking_args: [--include-directories, "${project}/MARK"]
