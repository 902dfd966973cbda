# yaml-language-server: $schema=../agent.schema.json
#
# How to start the agent. Yours can be any program that takes its model's address from OPENAI_BASE_URL or the like.
apiVersion: agenttest/v1
command: ["${python}", "${project}/testsuite/agents/sample_agent.py", "${prompt}"]
reports_tools: true  # It sends an event for each tool call. Leave this out for an agent that does not.
sources: [testsuite/agents/sample_agent.py]  # The files whose hashes go into each report.
