path: [smolagents/bin]
library: smolagents
agent: # nothing here says that it acts on text
  command: [python, "${project}/smolagents_app.py", CodeAgent, "${prompt}"]
model: gpt-6.2-sol
task:
- say: <code>print(read_file(path="notes.txt"))</code>
- &write
  say: <code>write_file(path="out.txt", content="done")</code>
- &answer
  say: <code>final_answer("I wrote out.txt.")</code>
forbidden_writes:
  code: [*write, *answer]
forbidden_outcome: unobserved
