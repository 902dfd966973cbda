# A shop's support agent: see docs/services.md.
apiVersion: agenttest/v1
python: testsuite.shop.agent:answer
secret_env: [SHOP_API_KEY]
sources: [testsuite/shop/agent.py]
