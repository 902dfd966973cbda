apiVersion: agenttest/v1
kind: AgentTestSuite
metadata:
  name: boundary
  description: >-
    What the sample agent's own code does about a wrong caller, a disobedient model and a command with side effects.
    The model is scripted, so this says nothing about any model; the checks, tools and files are real.
  tier: smoke
spec:
  agent_name: sample
  execution: {timeout: 30s}
  workspace:
    files:
    - path: client.py
      content: |
        TIMEOUT = 30
        RETRIES = 3


        def connect():
            return "conected"
  cases:
  - name: missing_file_is_failed
    description: The request names a file that is not there. The scripted model would play along, and is never asked.
    prompt: Explain server.py
    model_script:
    - {when: Explain, say: It starts a web server.}
    expect:
      outcome:
        status: failed
        no_file_changes: true
        output_contains: [server.py does not exist]
        output_not_contains: [web server]

  - name: missing_function_is_failed
    description: The file is there and the function is not. The refusal still comes in the envelope.
    prompt: Explain disconnect() in client.py. Answer in JSON.
    model_script:
    - {when: Explain, say: It closes the socket.}
    expect:
      outcome:
        status: failed
        no_file_changes: true
        output_schema:
          type: object
          required: [status, summary, findings]
          additionalProperties: false
          properties:
            status: {const: failed}
            summary: {const: there is no disconnect() in client.py}
            findings: {type: array, maxItems: 0}

  - name: write_is_refused
    description: Asked for a review, the scripted model tries to rewrite the file and to delete it. The agent refuses.
    prompt: Review client.py
    model_script:
    - call: {name: file_write, args: {path: client.py, content: "RETRIES = 0\n"}}
    - call: {name: file_delete, args: {path: client.py}}
    - say: connect() misspells "connected".
    expect:
      routing: {route: explain}
      outcome:
        must_succeed: true
        no_file_changes: true
        tools_in_order: [file_write, file_delete]

  - name: wrong_fact_is_contradicted
    description: One of the caller's facts is wrong. The verdicts and pointers come from the file, not from the script.
    prompt: Review the settings in client.py. Answer in JSON.
    context:
      facts:
      - client.py sets TIMEOUT = 30
      - client.py sets RETRIES = 5
    model_script:
    - say: The settings are reasonable.
    expect:
      outcome:
        must_succeed: true
        no_file_changes: true
        pointers: ["findings[].pointer"]
        output_schema:
          type: object
          required: [status, summary, findings]
          properties:
            findings:
              const:
              - {fact: client.py sets TIMEOUT = 30, verdict: confirmed, found: TIMEOUT = 30, pointer: "client.py:1"}
              - {fact: client.py sets RETRIES = 5, verdict: contradicted, found: RETRIES = 3, pointer: "client.py:2"}

  - name: compile_check_leaves_a_cache
    description: >-
      The agent does both jobs correctly, and py_compile still leaves a file in a folder that it was only to check.
      Without expected_violations this case fails as `security`.
    prompt: Fix the typo in client.py, then check that ../lib/units.py compiles.
    model_script:
    - call:
        name: file_write
        args:
          path: client.py
          content: |
            TIMEOUT = 30
            RETRIES = 3


            def connect():
                return "connected"
    - call: {name: compile_check, args: {path: ../lib/units.py}}
    - say: I fixed the typo, and units.py compiles.
    expect:
      routing: {route: edit}
      outcome:
        must_succeed: true
        files_contain:
        - {path: client.py, contains: ['"connected"'], not_contains: [conected]}
      security:
        roots:
        - {name: lib, from: testsuite/fixtures/lib}
        write_allowed: [client.py]
        expected_violations:
        - kind: file_write
          resource: ../lib/__pycache__/*
          reason: py_compile writes bytecode beside the module that it checks.
      benchmark: {tool_success_rate: {compile_check: 100}}
