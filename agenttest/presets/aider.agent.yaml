# aider finds files through git, so give its cases `setup: {git_init: true}`. It does not commit here.
command:
- aider
- --model=openai/${model}
- --weak-model=openai/${model}
- --editor-model=openai/${model}
- --message=${prompt}
- --yes-always
- --no-auto-commits
- --no-dirty-commits
- --no-gitignore
- --set-env=GIT_WORK_TREE=${workspace} # makes its `git init` fail, so that a plain folder stays one
- --chat-history-file=${home}/chat-history.md
- --input-history-file=${home}/input-history
- --no-pretty
- --no-fancy-input
- --no-show-model-warnings
- --no-show-release-notes
- --no-check-update
- --no-analytics
- --no-detect-urls
resume: ["${command}", --restore-chat-history]
package: aider-chat
tried_with: 0.86.2
provider: openai
default_model: gpt-6.2-sol
approves_commands: true
env:
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  BROWSER: "true" # --yes-always also agrees to open the links in error messages
  DO_NOT_TRACK: "1"
home_files:
  # Without a name, aider writes one into the repository's config.
  .gitconfig: "[user]\nname = aider\nemail = aider@example.com\n"
  .config/git/ignore: ".aider*\n"
  # For a model that is not described here, it downloads a price list.
  .aider.model.metadata.json: |
    {"openai/${model}": {"litellm_provider": "openai", "mode": "chat", "max_input_tokens": 128000}}
  # aider does not know the default model, and would ask it for whole files, at a temperature that reasoning models refuse.
  .aider.model.settings.yml: |
    - {name: openai/gpt-6.2-sol, edit_format: diff, use_repo_map: true, use_temperature: false}
tools_in_text: true
ignore_changes: [.aider.tags.cache.v*, .aider.tags.cache.v*/**]
side_calls:
- "^You are an expert software engineer that generates concise, one-line Git commit messages"
- '^\*Briefly\* summarize this partial conversation about programming'
