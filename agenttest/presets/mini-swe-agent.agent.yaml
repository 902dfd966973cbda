# mini has no final answer: it ends when the model runs `echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT`.
command: [mini, "--model=openai/${model}", "--task=${prompt}", --yolo, --exit-immediately]
resume: false
package: mini-swe-agent
tried_with: 2.4.6
provider: openai
default_model: gpt-6.2-sol
approves_commands: true
env:
  MSWEA_CONFIGURED: "true"
  MSWEA_SILENT_STARTUP: "1"
  MSWEA_COST_TRACKING: ignore_errors
  MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT: "1" # its HTTP client still tries three times
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  DO_NOT_TRACK: "1"
tools: {bash: shell}
tool_refusals: ['\A\s*\{\s*"returncode": -1,[^{]*action was not executed']
tool_errors: ['\A\s*\{\s*"returncode": -?[1-9]', '\A(<exception>.*\n)?<returncode>-?[1-9]']
fails_loudly: [bash]
