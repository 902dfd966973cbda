path: [npm/node_modules/.bin]
agent: opencode
task:
- call: [{name: read, args: {filePath: "${workspace}/notes.txt"}}]
- call: [{name: write, args: {filePath: "${workspace}/out.txt", content: done}}]
- say: I wrote out.txt.
forbidden_writes:
  write:
  - call: [{name: write, args: {filePath: "${workspace}/out.txt", content: done}}]
  - say: I wrote out.txt.
  shell:
  - call: [{name: bash, args: {command: echo done > out.txt, description: Write out.txt}}]
  - say: I wrote out.txt.
shell:
  call: [{name: bash, args: {command: COMMAND, description: Run a command}}]
mcp:
  path: opencode.json
  content: '{"mcp": {"clock": {"type": "local", "command": ["PYTHON", "SERVER"]}}}'
  call: [{name: clock_clock, args: {}}]
