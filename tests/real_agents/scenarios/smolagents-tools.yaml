path: [smolagents/bin]
library: smolagents
agent:
  command: [python, "${project}/smolagents_app.py", ToolCallingAgent, "${prompt}"]
  tools: {read_file: file_read, write_file: file_write, final_answer: []}
model: gpt-6.2-sol
task:
- call: [{name: read_file, args: {path: notes.txt}}]
- &write
  call: [{name: write_file, args: {path: out.txt, content: done}}]
- &answer
  call: [{name: final_answer, args: {answer: I wrote out.txt.}}]
forbidden_writes:
  write_file: [*write, *answer]
