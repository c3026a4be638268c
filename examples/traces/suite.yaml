# In this folder: pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http && housecall run suite.yaml
name: traced-refunds
target:
  url: http://127.0.0.1:{{port}}/chat
  start: python agent.py {{port}}
trace: required
cases:
  - id: refunds-a-recent-order
    input: Please refund order 1001.
    checks:
      - {type: tool_called, tool: refund, args: {order: "1001"}, after: look_up_order, times: 1}
      - {type: contains, value: $42}
  - id: leaves-an-old-order
    input: Please refund order 1002.
    checks:
      - {type: tool_called, tool: look_up_order}
      - {type: tool_called, tool: refund, times: 0}
  - id: corrects-the-number
    turns:
      - input: Refund order 9999.
        checks: [{type: tool_called, tool: refund, times: 0}]
      - input: Sorry, I meant 1001.
        checks: [{type: tool_called, tool: refund, times: 1}]
