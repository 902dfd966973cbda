# The sample agent: see testsuite/README.md.
apiVersion: agenttest/v1
command: ["${python}", "${project}/agenttest/example/agent.py", "${prompt}"]
reports_tools: true
sources: [agenttest/example/agent.py]
