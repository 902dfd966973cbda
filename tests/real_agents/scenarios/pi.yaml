path: [node/bin, npm/node_modules/.bin]
agent: pi
model: gpt-4.1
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
