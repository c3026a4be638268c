"""The one tool of every agent here."""


def order_status(order_id: str) -> str:
    """Say where an order is."""
    return f"Order {order_id} is shipped."
