# yaml-language-server: $schema=../suite.schema.json
#
# The first run records a real model, and costs what the agent spends on the task. `agenttest promote --all` then keeps
# the recording, and later runs replay it with no key. Add a case with: agenttest draft "a prompt"
apiVersion: agenttest/v1
kind: AgentTestSuite
spec:
  agent_name: $preset
  execution: {timeout: 5m}
  workspace:
    files:
    - path: mathkit.py
      content: |
        def multiply(a, b):
            return a + b
  cases:
  - name: fixes_multiply
    prompt: The multiply function in mathkit.py adds. Fix it, and change nothing else.
    expect:
      outcome:
        must_succeed: true
        files_changed: [mathkit.py]
        verify:
          steps:
          - command: ["${python}", -B, -c, "from mathkit import multiply; assert multiply(3, 4) == 12"]
