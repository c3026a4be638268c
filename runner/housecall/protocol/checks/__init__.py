"""Every kind of check: its fields, what it needs, and how it grades. `kinds.py` lists them."""
