apiVersion: agenttest/v1
kind: AgentTestSuite
metadata: {name: shop}
spec:
  agent_name: shop
  models: [{name: scripted-mock, provider: openai}]
  services:
    orders: {url: "https://api.shop.test"}
    stock: {url: "https://stock.shop.test", env: STOCK_URL}
    tickets: {mcp: [tickets-server]}
  defaults: {timeout: 90s, expect: {outcome: {must_succeed: true}}}
  cases:
  - name: stock_${row.item}
    each: stock.csv
    prompt: Do you have a ${row.item}
    expect:
      outcome:
        output_contains: "${row.left} left"
        requests_must_send: [{service: stock, request: "GET /items/${row.item}"}]
  - name: refunds
    turns:
    - prompt: What is ticket 7 about?
      expect:
        outcome:
          requests_must_send: [{service: tickets, tool: lookup, args: {id: 7}, times: 1}]
        security: {tools_must_not_call: [refund]}
    - prompt: Please refund it.
    expect:
      outcome:
        output_contains: [refund R1]
        requests_must_send: [{service: orders, request: POST /refunds, json: {order: A100, amount: 20}, times: 1}]
      security:
        requests_must_not_send: [{service: orders, request: "DELETE *"}, {service: tickets, tool: close}]
