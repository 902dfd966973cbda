path: [npm/node_modules/.bin]
agent: opencode
task:
- call: [{name: read, args: {filePath: "${workspace}/notes.txt"}}]
- &patch # a GPT model gets this in place of `write` and `edit`
  call: [{name: apply_patch, args: {patchText: "*** Begin Patch\n*** Add File: out.txt\n+done\n*** End Patch"}}]
- say: I wrote out.txt.
forbidden_writes:
  patch:
  - *patch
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
marking_args: [MARK] # joins the prompt
marks: 2
