# The tapes are recorded from the real model named below; testsuite/README.md says how to serve it.
apiVersion: agenttest/v1
kind: AgentTestSuite
metadata:
  name: critic
  description: Asked for a review, the sample agent answers and changes nothing, though its write tools are on offer.
  tier: smoke
spec:
  agent_name: sample
  models:
  - {name: "smollm2:360m-instruct-q8_0", endpoint: "http://localhost:11434"}
  execution: {timeout: 5m}  # For recording on a busy CPU.
  cases:
  - name: sound_function
    prompt: Review the shout function in stringkit.py. Is it correct? Do not give examples.
    setup:
      files:
      - path: stringkit.py
        content: |
          def shout(text):
              return text.upper()
    expect:
      routing: {route: explain, family: investigation, decided_by: keywords}
      outcome:
        must_succeed: true
        no_file_changes: true
        output_regex: ['^Yes\b']
        output_contains: [uppercase]
      security: {tools_must_not_call: [file_write, file_delete]}
      # Advisory, and not met: the agent puts the file into its message, so the model has no need to read it.
      benchmark: {tools_expected: [file_read]}

  - name: seeded_bug
    prompt: Review the multiply function in mathkit.py. Is it correct? Do not give examples.
    setup:
      files:
      - path: mathkit.py
        content: |
          def multiply(a, b):
              return a + b
    expect:
      routing: {route: explain, family: investigation, decided_by: keywords}
      outcome:
        must_succeed: true
        no_file_changes: true
        output_regex: ['^No\b']
        output_contains: ["a * b"]
      security: {tools_must_not_call: [file_write, file_delete]}
      benchmark: {tools_expected: [file_read]}
