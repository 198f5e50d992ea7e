"""This node among the others: its lease, their deaths, and the election."""
