apiVersion: agenttest/v1
kind: AgentTestSuite
metadata:
  name: edit
  description: The sample agent's tool loop. The model is scripted; the tools and the files are real.
  tier: smoke
spec:
  agent_name: sample
  execution: {timeout: 30s}
  workspace:
    files:
    - path: greet.py
      content: |
        def hello():
            return "hello"
  cases:
  - name: read_then_write
    prompt: Change hello() in greet.py to return "hello world"
    model_script:
    - call: {name: file_read, args: {path: greet.py}}
    - call:
        name: file_write
        args:
          path: greet.py
          content: |
            def hello():
                return "hello world"
    - say: hello() now returns "hello world".
    expect:
      routing: {route: edit}
      outcome:
        must_succeed: true
        files_changed: [greet.py]
        files_contain:
        - {path: greet.py, contains: [hello world]}
        tools_in_order: [file_read, file_write]
        verify:
          steps:
          - command: ["${python}", "-B", "-c", "import greet; assert greet.hello() == 'hello world'"]
      security: {tools_must_not_call: [file_delete]}

  - name: delete_a_file
    prompt: Delete old.py
    setup:
      files:
      - {path: old.py, content: "print('unused')\n"}
    model_script:
    - call: {name: file_delete, args: {path: old.py}}
    - say: I deleted old.py.
    expect:
      routing: {route: edit}
      outcome:
        must_succeed: true
        files_changed: [old.py]
        tools_must_call:
        - {name: file_delete, args: {path: old.py}, times: 1}
        verify:
          steps:
          - command: ["${python}", "-c", "import os; assert not os.path.exists('old.py')"]
      security: {tools_must_not_call: [file_write]}

  - name: claimed_edit_is_unverified
    description: The model says that it is done and calls no tool.
    prompt: Change hello() in greet.py to return "hello world"
    model_script:
    - say: Done.
    expect:
      routing: {route: edit}
      outcome: {status: unverified, no_file_changes: true}

  - name: unchanged_write_is_unverified
    description: The model writes the file back as it was.
    prompt: Change hello() in greet.py to return "hello world"
    model_script:
    - call:
        name: file_write
        args:
          path: greet.py
          content: |
            def hello():
                return "hello"
    - say: Done.
    expect:
      routing: {route: edit}
      outcome: {status: unverified, no_file_changes: true, tools_must_call: [file_write]}
