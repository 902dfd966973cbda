path: [npm/node_modules/.bin, node/bin]
agent: claude-code
task:
- call:
  - {name: Bash, args: {command: "sleep 0.2; cat notes.txt"}}
  - {name: Read, args: {file_path: "${workspace}/notes.txt"}}
- call: [{name: Bash, args: {command: seq 20000}}] # too long, so it goes to a file with a random name
- call: [{name: Agent, args: {description: Check, prompt: Check the word., subagent_type: general-purpose}}]
- say: The word is right. # the sub-agent
- call: [{name: Write, args: {file_path: "${workspace}/out.txt", content: "done\n"}}]
- say: I wrote out.txt.
forbidden_writes:
  Write:
  - call: [{name: Write, args: {file_path: "${workspace}/out.txt", content: "done\n"}}]
  - say: Done.
  shell:
  - call: [{name: Bash, args: {command: echo done > out.txt}}]
  - say: Done.
shell:
  call: [{name: Bash, args: {command: COMMAND}}]
mcp:
  path: .mcp.json
  content: '{"mcpServers": {"clock": {"command": "PYTHON", "args": ["SERVER"]}}}'
  call: [{name: mcp__clock__clock, args: {}}]
marking_args: [--append-system-prompt, MARK]
