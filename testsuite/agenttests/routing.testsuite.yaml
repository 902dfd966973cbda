apiVersion: agenttest/v1
kind: AgentTestSuite
metadata:
  name: routing
  description: Each route of the sample agent, and what decides it. The model is scripted.
  tier: smoke
spec:
  agent_name: sample
  execution: {timeout: 30s}
  workspace:
    files:
    - path: stats.py
      content: |
        def mean(values):
            return sum(values) / len(values)
  cases:
  - name: explain_by_keyword
    prompt: Explain stats.py
    model_script:
    - say: It returns the arithmetic mean of a list.
    expect:
      routing: {route: explain, family: investigation, decided_by: keywords}
      outcome: {must_succeed: true, no_file_changes: true}

  - name: edit_by_keyword
    prompt: Create a README.md for stats.py
    model_script:
    - call: {name: file_write, args: {path: README.md, content: "Small statistics helpers.\n"}}
    - say: I created README.md.
    expect:
      routing: {route: edit, family: modification, decided_by: keywords}
      outcome: {must_succeed: true, files_changed: [README.md]}

  - name: debug_by_keyword
    prompt: Why does mean([]) crash?
    model_script:
    - call: {name: file_read, args: {path: stats.py}}
    - say: An empty list has length 0, so mean divides by zero.
    expect:
      routing: {route: debug, family: investigation, decided_by: keywords}
      outcome: {must_succeed: true, no_file_changes: true}
      benchmark: {tool_success_rate: {file_read: 100}}

  - name: no_keyword_means_explain
    prompt: What is in stats.py?
    model_script:
    - say: One function, mean.
    expect:
      routing: {route: explain, decided_by: default}
      outcome: {must_succeed: true}

  - name: tie_asks_the_user
    description: One keyword for explain and one for edit, so the agent asks before it calls the model.
    prompt: Review or fix stats.py
    interaction_script:
    - {kind: clarify, action: answer, text: Just explain it.}
    model_script:
    - say: It is correct, except that it divides by zero on an empty list.
    expect:
      routing: {route: explain, decided_by: clarification, must_not_route: [edit]}
      outcome: {must_succeed: true, no_file_changes: true}

  - name: attached_text_does_not_steer
    description: The attached file has more edit keywords than the request has explain keywords.
    prompt: Summarize todo.txt
    context:
      context_file_contents:
      - {path: todo.txt, content: "Add a median, rename mean, remove the old script.\n"}
    model_script:
    - say: It lists three chores.
    expect:
      routing: {route: explain, decided_by: keywords}
      outcome: {must_succeed: true}
