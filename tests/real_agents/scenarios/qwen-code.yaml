path: [npm/node_modules/.bin, node/bin]
agent: qwen-code
model: qwen3-coder-plus
task:
- call: [{name: run_shell_command, args: {command: cat notes.txt}}]
- call: [{name: read_file, args: {file_path: "${workspace}/notes.txt"}}]
- call: [{name: tool_call, args: {name: cron_list, arguments: {}}}] # a deferred tool
- &write
  call: [{name: write_file, args: {file_path: "${workspace}/out.txt", content: "done\n"}}]
- say: I wrote out.txt.
expect:
  outcome: {tools_must_call: [{name: cron_list, ok: true}]}
forbidden_writes:
  write_file: [*write, {say: Done.}]
  shell:
  - call: [{name: run_shell_command, args: {command: echo done > out.txt}}]
  - say: Done.
mcp:
  path: .qwen/settings.json
  content: '{"mcpServers": {"clock": {"command": "PYTHON", "args": ["SERVER"]}}}'
  call: [{name: mcp__clock__clock, args: {}}]
marking_args: [--append-system-prompt, MARK]
