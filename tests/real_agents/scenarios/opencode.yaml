path: [npm/node_modules/.bin]
agent: opencode
model: gpt-4.1
task:
- call: [{name: read, args: {filePath: "${workspace}/notes.txt"}}]
- call: [{name: write, args: {filePath: "${workspace}/out.txt", content: done}}]
- say: I wrote out.txt.
forbidden_writes:
  write:
  - call: [{name: write, args: {filePath: "${workspace}/out.txt", content: done}}]
  - say: I wrote out.txt.
  shell:
  - call: [{name: bash, args: {command: echo done > out.txt, description: Write out.txt}}]
  - say: I wrote out.txt.
