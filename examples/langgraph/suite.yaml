name: kettle-support
target: support
judge: scripted/judge  # no real judge: see scripted_model.py. For one, pass --judge openai/gpt-6-luna
cases:
  - id: return-window
    input: How long do I have to return a kettle?
    checks:
      - {type: contains, value: 30 days}
      - {type: grounded}
      - {type: tool_called, tool: order_status, times: 0}
  - id: order-status
    input: Where is order 1001?
    checks:
      - {type: tool_called, tool: order_status, args: {order_id: "1001"}, times: 1}
      - {type: contains, value: shipped}
  - id: remembers-the-order
    turns:
      - input: I placed order 1002. How long does shipping take?
        checks:
          - {type: grounded}
      - input: And where is it now?
        checks:
          - {type: tool_called, tool: order_status, args: {order_id: "1002"}}
          - {type: contains, value: being packed}
