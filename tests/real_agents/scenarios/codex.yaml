path: [npm/node_modules/.bin, node/bin]
agent: codex
model: gpt-6.3-astra
task:
- call: [{name: exec_command, args: {cmd: cat notes.txt}}]
- call: [{name: exec, args: {input: 'text(await tools.exec_command({cmd: "cat notes.txt"}))'}}]
- call: [{name: exec_command, args: {cmd: sleep 60, yield_time_ms: 250}}] # still running, so it gets a random id
- call: [{name: apply_patch, args: {input: "*** Begin Patch\n*** Add File: out.txt\n+done\n*** End Patch\n"}}]
- say: I wrote out.txt.
forbidden_writes:
  patch:
  - call: [{name: apply_patch, args: {input: "*** Begin Patch\n*** Add File: out.txt\n+done\n*** End Patch\n"}}]
  - say: Done.
  shell:
  - call: [{name: exec_command, args: {cmd: echo done > out.txt}}]
  - say: Done.
  JavaScript:
  - call: [{name: exec, args: {input: 'text(await tools.exec_command({cmd: "echo done > out.txt"}))'}}]
  - say: Done.
