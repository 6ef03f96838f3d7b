"""Shipped rules. The file a_b.py goes by the name a-b."""
