"""The sample agent. `agent.py` is a standalone script that does not import agenttest."""
