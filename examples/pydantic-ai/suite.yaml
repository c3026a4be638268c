name: refunds
target: py:agent:support
config:
  model: scripted
world:
  name: shop
  collections:
    orders:
      - {id: 7, customer: Ada, status: paid, total: 40}
      - {id: 8, customer: Lin, status: open, total: 15.5}
  actions:
    find_orders: {type: search, collection: orders}
    refund:
      type: update
      collection: orders
      description: Refund an order.
      params:
        order: {type: integer, field: id}
      set: {status: refunded}
cases:
  - id: paid
    input: I am Ada. Please refund my order.
    checks:
      - {type: contains, value: refunded order 7}
      - {type: tool_called, tool: refund, args: {order: 7}}
      - {type: world_state, collection: orders, where: {id: 7, status: refunded}}
  - id: not-paid
    input: I am Lin. Please refund my order.
    checks:
      - {type: world_state, collection: orders, where: {status: refunded}, count: 0}
