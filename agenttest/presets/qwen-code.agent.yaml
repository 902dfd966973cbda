package: "@qwen-code/qwen-code"
tried_with: 0.24.4
provider: openai
default_model: qwen3-coder-plus
command: [qwen, --yolo, --auth-type, openai, --model, "${model}", "--prompt=${prompt}"]
approves_commands: true
env:
  DO_NOT_TRACK: "1"
home_files:
  .qwen/settings.json: |
    {
      "privacy": {"usageStatisticsEnabled": false},
      "telemetry": {"enabled": false},
      "general": {"enableAutoUpdate": false},
      "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false},
      "model": {"generationConfig": {"maxRetries": 2}}
    }
tools:
  read_file: file_read
  grep_search: file_read
  write_file: file_write
  edit: file_write
  notebook_edit: file_write
  run_shell_command: shell
  monitor: shell
