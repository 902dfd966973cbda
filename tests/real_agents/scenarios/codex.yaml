path: [npm/node_modules/.bin, node/bin]
agent: codex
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
shell:
  call: [{name: exec, args: {input: 'text(await tools.exec_command({cmd: QUOTED_COMMAND}))'}}]
after_slow: # a command yields after 10 s
- call: [{name: exec, args: {input: 'text(await tools.write_stdin({session_id: ${session}, yield_time_ms: 25000}))'}}]
mcp:
  path: .codex/config.toml
  content: 'mcp_servers.clock = {command = "PYTHON", args = ["SERVER"]}'
  call: [{name: exec, args: {input: 'text(await tools.mcp__clock__clock({}))'}}]
marking_args: [--cd, "${workspace}", --config, developer_instructions=MARK] # --cd is refused after `resume`
