path: [sdks/bin]
library: openai_agents
agent:
  command: [python, "${project}/openai_agents_app.py", "${prompt}"]
  env: {OPENAI_AGENTS_DISABLE_TRACING: "1"}
  tools: {read_file: file_read, write_file: file_write, clock: [], transfer_to_*: []}
  ignore_results: [clock]
model: gpt-6.2-sol
task:
- &handoff
  call: [{name: transfer_to_file_worker}]
- call: [{name: read_file, args: {path: notes.txt}}, {name: clock}]
- &write
  call: [{name: write_file, args: {path: out.txt, content: done}}]
- say: I wrote out.txt.
expect:
  routing: {route: file_worker}
forbidden_writes:
  write_file: [*handoff, *write, {say: I wrote out.txt.}]
