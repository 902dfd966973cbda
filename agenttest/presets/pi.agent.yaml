# The prompt goes to stdin: as an argument, one that starts with @ would name a file.
command: [pi, --provider, agenttest, --model, "${model}", --print, --approve, --session-dir, "${home}/.pi/sessions"]
resume: ["${command}", --continue]
stdin: prompt
package: "@earendil-works/pi-coding-agent"
tried_with: 1.10.0
provider: openai
default_model: gpt-6.2-sol
approves_commands: true
env: {PI_OFFLINE: "1", PI_SKIP_VERSION_CHECK: "1", PI_TELEMETRY: "0", DO_NOT_TRACK: "1"}
home_files:
  # pi ignores OPENAI_BASE_URL.
  .pi/agent/models.json: |
    {"providers": {"agenttest": {
      "baseUrl": "${gateway}/v1", "api": "openai-completions", "apiKey": "${api_key}", "models": [{"id": "${model}"}]
    }}}
  .pi/agent/settings.json: |
    {"retry": {"maxRetries": 2, "baseDelayMs": 250}}
tools:
  read: file_read
  grep: file_read
  write: file_write
  edit: file_write
  bash: shell
  powershell: shell
  codemode: []
  find: []
  ls: []
  tool_search: []
judged_by_disk: [codemode]
normalize:
- {pattern: 'pi-bash-[0-9a-f]{16}\.log', replace: pi-bash.log} # where long output is kept
tool_refusals:
- '\A(Tool \S+ not found\Z|Validation failed for tool "|Tool execution was blocked)'
tool_errors:
- '(\A|\n)Command (exited with code -?\d+|timed out after \d+ seconds|aborted)\Z'
- '\A(E[A-Z]{3,}: |Could not (find|edit) |Found \d+ occurrences|No changes made|(File|Path) not found|Not a directory)'
- '\A(Offset \d+ is beyond|Operation aborted|Script failed|edits\[\d+\]|oldText must not be empty)'
fails_loudly: [read, grep, write, edit, bash, powershell, codemode, find, ls, tool_search]
skills_in_files: true # it has no skill tool, and tells the model to read the file
