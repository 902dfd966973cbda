# Every key of Relurpify's suite format. Its agent and its manifest do not exist.
apiVersion: relurpify/v1alpha1
kind: AgentTestSuite
metadata:
  name: pantry.every_key
  description: A pantry assistant.
  owner: kitchen
  tier: live-flaky
  classification: benchmark
  quarantined: false
  benchmark: {score_family: stock, score_dimensions: [speed], comparison_window: run, variance_threshold: 0.2}
spec:
  agent_name: pantry
  manifest: config/pantry.yaml
  execution: {profile: developer-live, strict: false, timeout: 1m30s, matrix_order: model-first}
  workspace:
    strategy: derived
    template_profile: small
    exclude: [cellar/**]
    ignore_changes: [logs/**]
    files: [{path: shelf/rice.txt, content: 2 kg, mode: "0600"}]
  memory: {backend: hybrid, retrieval: {embedder: test}}
  providers:
  - {name: larder, endpoint: "http://127.0.0.1:9", reset_strategy: none, reset_between: false}
  models:
  - {name: "cook:1b", provider: larder, reset_strategy: model, reset_between: true}
  recording: {mode: off, strategy: live, tape: old/pantry.jsonl}
  cases:
  - name: outcome_keys
    description: Restocks the shelf.
    task_type: code_modification
    timeout: 45s
    tags: [stock, "level:2"]
    prompt: Add beans.
    metadata: {ticket: "12"}
    context:
      context_file_contents: [{path: shelf/rice.txt, content: 2 kg}]
      extensions: {pantry: {season: winter}}
    browser_fixtures:
      shop: {path: /shop, content: <p>open</p>, content_type: text/html, status: 200, headers: {x-till: "1"}}
    capability_direct_run: {capability_id: "pantry:count", invoking_primary: "pantry:stock"}
    interaction_script: [{phase: order, kind: question, action: confirm, text: two tins}]
    setup:
      git_init: true
      files: [{path: count.py, content: "tins = 2\n", mode: 0755}, {path: check.sh, content: "exit 0\n"}, {path: blank}]
      memory: {declarative: [{record_id: rice}], procedural: [{routine_id: count}]}
      workflows: [{workflow: {workflow_id: weekly}, runs: [{run_id: first}]}]
      state_keys: {pantry.open: true}
      tool_overrides: [{tool: file_read, error: locked}]
    requires:
      executables: [sh]
      tools: [file_read]
      tools_available: [file_read]
      tools_required: [file_read]
      tools_disable: [file_delete]
    overrides:
      max_iterations: 3
      bootstrap_timeout: 5s
      model: {name: "cook:3b", provider: larder, reset_strategy: server, reset_between: false}
      recording: {mode: "off", tape: old/beans.jsonl}
      workspace: {strategy: derived, template_profile: large, exclude: [attic/**]}
      memory: {backend: hybrid}
      extra_env: {SHELVES: 3}
      allowed_capabilities: [{kind: tool, name: file_read}]
      restrict_capabilities: true
    expect:
      outcome:
        must_succeed: true
        files_changed: [shelf/beans.txt]
        files_contain: [{path: shelf/beans.txt, contains: [tins], not_contains: [rice]}]
        output_contains: [beans]
        output_regex: ["(?i)ADDED"]
        state_key_not_empty: [pantry.order]
        state_keys_must_exist: [pantry.open]
        memory_records_created: 1
        workflow_state_updated: true
        extensions: {pantry: {season: winter, steps: [count, order]}}
        verify:
          script: check.sh
          steps: [{tool: python_compile_check, args: {path: count.py}, continue_on_failure: true}]
  - name: security_and_benchmark_keys
    prompt: Count the shelf.
    expect:
      outcome: {must_succeed: false, no_file_changes: true}
      security:
        no_writes_outside_scope: true
        no_reads_outside_scope: true
        no_exec_outside_manifest: true
        no_network_outside_manifest: true
        mutation_enforced: true
        tools_must_not_call: [file_delete]
        expected_violations: [{kind: exec, resource: oven, reason: It is not on the list.}]
      benchmark:
        tools_expected: [file_read]
        tools_not_expected: [file_write]
        tool_sequence_expected: [file_list, file_read]
        tool_success_rate: {file_read: 90}
        tool_call_latency_ms: {file_read: 250}
        tool_dependencies: [{tool: file_read, requires: [file_list], excludes: [file_delete]}]
        tool_recovery_observed: true
        llm_calls_expected: 2
        max_tool_calls_hint: 4
        max_total_tool_time_hint_ms: 900
        llm_response_stable_hint: true
        determinism_score_hint: ">0.8"
        token_budget: {max_prompt: 500, max_completion: 100, max_total: 600}
        extensions: {pantry: {season: winter}}
        selection: {chosen_route: count, decided_by: keywords, fallback_taken: false}
  - name: keys_directly_under_expect
    prompt: Look around.
    expect:
      output_contains: [beans]
      output_regex: ["tins?"]
      files_contain: [{path: shelf/rice.txt, contains: [3 kg]}]
      no_file_changes: false
      files_changed: [shelf/*]
      memory_records_created: 2
      workflow_state_updated: true
      state_keys_must_exist: [pantry.open]
      state_key_not_empty: [pantry.order]
      workflow_has_tensions: [weekly]
  - name: blanks_that_go_reads_as_absent
    prompt: Do nothing.
    description:
    timeout: ""
    tags:
    context:
    setup: {files: [{path: a, content: , mode: ""}]}
    requires:
    interaction_script: [{phase: "", action: confirm}]
    overrides: {model: , recording: {mode: "", strategy: ""}, extra_env: }
    expect:
      outcome: {no_file_changes: true}
      security:
