path: [sdks/bin]
library: langgraph
agent:
  command: [python, "${project}/langgraph_app.py", "${prompt}"]
  tools: {read_file: file_read, write_file: file_write}
model: gpt-6.2-sol
task:
- call: [{name: read_file, args: {path: notes.txt}}]
- &write
  call: [{name: write_file, args: {path: out.txt, content: done}}]
- say: I wrote out.txt.
forbidden_writes:
  write_file: [*write, {say: I wrote out.txt.}]
