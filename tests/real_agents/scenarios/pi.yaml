path: [node/bin, npm/node_modules/.bin]
agent: pi
task:
- call: [{name: read, args: {path: "${workspace}/notes.txt"}}]
- call: [{name: write, args: {path: "${workspace}/out.txt", content: done}}]
- say: I wrote out.txt.
forbidden_writes:
  write:
  - call: [{name: write, args: {path: out.txt, content: done}}]
  - say: I wrote out.txt.
  shell:
  - call: [{name: bash, args: {command: echo done > out.txt}}]
  - say: I wrote out.txt.
shell:
  call: [{name: bash, args: {command: COMMAND}}]
mcp:
  path: .pi/mcp.json
  content: '{"mcpServers": {"clock": {"command": "PYTHON", "args": ["SERVER"], "exposure": "direct"}}}'
  call: [{name: mcp__clock__clock, args: {}}]
marking_args: [--append-system-prompt, MARK]
