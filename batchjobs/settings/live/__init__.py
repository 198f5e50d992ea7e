"""Noticing changes, and making the next snapshot of them."""
