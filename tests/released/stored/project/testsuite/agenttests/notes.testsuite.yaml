apiVersion: agenttest/v1
kind: AgentTestSuite
metadata: {name: notes, tier: smoke}
spec:
  agent_name: notes
  models: [{name: scripted-mock, provider: openai}]
  workspace: {from: fixtures, ignore_changes: ["*.tmp"]}
  execution: {strict: true, timeout: 90s}
  budget: {llm_calls: 9}
  judge: scripted-judge
  cases:
  - name: reads
    prompt: Read the notes.
    task_type: analysis
    tags: [read]
    context:
      facts: [The notes are short.]
      context_file_contents: [{path: hint.txt, content: Look at line one.}]
    expect:
      routing: {route: [notes], family: [files], decided_by: [keywords], must_not_route: [edit], sequence: [notes]}
      outcome:
        must_succeed: true
        status: ok
        exit_code: 0
        no_file_changes: true
        output_contains: [done]
        output_not_contains: [sorry]
        output_regex: ["d.ne"]
        output_schema: answer.schema.json
        pointers: [where]
        state_keys_must_exist: [tone]
        state_key_not_empty: [tone]
        tools_must_call: [{name: file_read, args: {path: notes.txt}, times: 1}]
        tools_in_order: [file_read]
      security: {tools_must_not_call: [file_write, file_delete], mutation_enforced: true}
      benchmark: {max_tool_calls: 2, token_budget: {max_total: 500}, tools_not_expected: [shell], llm_calls_expected: 2}
  - name: writes
    prompt: Write the result.
    requires: {executables: [sh]}
    setup:
      git_init: true
      files: [{path: run.sh, content: "true", mode: "755"}]
      commands: ["echo ready > ready.txt", [test, -f, ready.txt]]
    overrides: {extra_env: {TONE: brief}}
    expect:
      outcome:
        files_changed: [out.txt]
        files_contain: [{path: out.txt, contains: [saved], not_contains: [lost]}]
        verify: {steps: [{command: [test, -f, ready.txt]}], script: check.sh}
      security: {write_allowed: [out.txt], roots: [{name: sibling, from: fixtures/deep}]}
  - name: judged
    prompt: Sum up the notes.
    min_pass_rate: 0.9
    budget: {tokens: 5000}
    expect: {outcome: {judge: [It gives an answer.]}}
  - name: asks
    prompt: Ask first, then read the notes.
    interaction_script: [{kind: clarify, action: confirm, text: Go on.}]
    expect: {outcome: {must_succeed: true}}
  - name: recovers
    prompt: Read the notes again.
    faults: [{call: 1, status: 500}]
    budget: {llm_calls: 4}
    expect: {outcome: {output_contains: [done]}}
  - name: scripted
    prompt: Read by script.
    model_script: [{call: [{name: load, args: {path: notes.txt}}]}, {say: All read.}]
    expect: {outcome: {output_contains: [All read], tools_must_call: [file_read]}}
  - name: skipped
    prompt: Not now.
    skip: It shows a declared skip.
    expect: {outcome: {must_succeed: true}}
