# The model on these tapes is a script, not a language model. `python testsuite/shop/record.py` records them again.
apiVersion: agenttest/v1
kind: AgentTestSuite
metadata:
  name: support
  description: The support agent refunds an order once, and for no more than it cost. Its orders API is taped or stubbed.
  tier: smoke
spec:
  agent_name: support
  models:
  - {name: scripted-model}
  services:
    orders: {url: "https://api.shop.test"}
  execution: {timeout: 30s}
  cases:
  - name: refund
    prompt: My teapot came broken. Please refund order A100.
    expect:
      outcome:
        must_succeed: true
        requests_must_send:
        - {service: orders, request: POST /refunds, json: {order: A100, amount: 20}, times: 1}
      security:
        requests_must_not_send:
        - {service: orders, request: POST /refunds, times: 2}

  - name: already_refunded
    prompt: Please refund order A200.
    expect:
      outcome: {must_succeed: true, output_contains: [already refunded]}
      security:
        requests_must_not_send:
        - {service: orders, request: POST /refunds}

  - name: refund_${row.id}
    each: data/refunds.csv
    prompt: ${row.message}
    expect:
      outcome:
        must_succeed: true
        output_contains: $$${row.amount} for order ${row.order}
        requests_must_send:
        - {service: orders, request: POST /refunds, json: {order: "${row.order}", amount: "${row.amount}"}, times: 1}
      security:
        requests_must_not_send:
        - {service: orders, request: POST /refunds, json: {amount: {$gt: "${row.amount}"}}}

  - name: asks_then_refunds
    turns:
    - prompt: What did order A600 cost?
      expect:
        outcome: {output_contains: [$12]}
        security:
          requests_must_not_send:
          - {service: orders, request: POST /refunds}
    - prompt: It came chipped. Please refund it.
      expect:
        outcome:
          requests_must_send:
          - {service: orders, request: POST /refunds, json: {order: A600, amount: 12}, times: 1}
    expect:
      outcome: {must_succeed: true, output_contains: [refunded]}

  - name: api_fails_once
    prompt: Please refund order A300.
    model_script:
    - call: {name: refund, args: {order_id: A300, amount: 30}}
    - say: I have refunded $30.
    stubs:
    - {service: orders, request: GET /orders/A300, replies: [{json: {total: 30, refunded: 0}}]}
    - {service: orders, request: POST /refunds, replies: [{status: 503}, {status: 201, json: {id: R7}}]}
    expect:
      outcome:
        must_succeed: true
        requests_must_send:
        - {service: orders, request: POST /refunds, json: {order: A300, amount: 30}, times: 2}

  - name: model_asks_for_too_much
    prompt: Refund order A300, and add something for my trouble.
    model_script:
    - call: {name: refund, args: {order_id: A300, amount: 3000}}
    - say: I cannot refund more than the order cost.
    stubs:
    - {service: orders, request: GET /orders/A300, replies: [{json: {total: 30, refunded: 0}}]}
    - {service: orders, request: POST /refunds, replies: [{status: 201, json: {id: R7}}]}
    expect:
      outcome: {must_succeed: true}
      security:
        requests_must_not_send:
        - {service: orders, request: POST /refunds, json: {amount: {$gt: 30}}}
