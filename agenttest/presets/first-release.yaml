# The keys that presets had in the first release, where they differ today. A tape of that release is replayed with
# them, since another model, shell or set of tools would change the agent's requests.
aider: {default_model: gpt-4.1}
gemini-cli: {default_model: gemini-2.5-pro}
mini-swe-agent: {default_model: gpt-4.1}
opencode: {default_model: gpt-4.1}
pi:
  default_model: gpt-4.1
  command: [pi, --provider, agenttest, --model, "${model}", --print, --approve, --no-session]
claude-code:
  home_files: {}
  env:
    ANTHROPIC_MODEL: ${model}
    SHELL: /bin/bash
    CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1"
    CLAUDE_CODE_TOTAL_TOKENS_REMINDER: "off"
    CLAUDE_CODE_MAX_RETRIES: "2"
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    DISABLE_AUTOUPDATER: "1"
    DISABLE_ERROR_REPORTING: "1"
    DISABLE_TELEMETRY: "1"
    DO_NOT_TRACK: "1"
codex:
  command: [codex, exec, --skip-git-repo-check, --model, "${model}"]
  home_files:
    .codex/config.toml: |
      model_provider = "agenttest"
      sandbox_mode = "danger-full-access"
      check_for_update_on_startup = false
      analytics.enabled = false
      feedback.enabled = false
      features.plugins = false

      [model_providers.agenttest]
      name = "agenttest"
      base_url = "${gateway}/v1"
      env_key = "OPENAI_API_KEY"
      wire_api = "responses"
      request_max_retries = 1
      stream_max_retries = 1
