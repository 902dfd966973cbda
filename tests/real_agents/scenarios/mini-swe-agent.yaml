path: [mini/bin]
agent: mini-swe-agent
task:
- call: [{name: bash, args: {command: cat notes.txt}}]
- call: [{name: bash, args: {command: echo done > out.txt}}]
- &submit
  say: I wrote out.txt.
  call: [{name: bash, args: {command: echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT}}]
forbidden_writes:
  shell:
  - call: [{name: bash, args: {command: echo done > out.txt}}]
  - *submit
shell:
  call: [{name: bash, args: {command: COMMAND}}]
