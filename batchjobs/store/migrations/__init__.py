"""Creates a store's tables, or brings older ones up to date, in one transaction.

A format only adds to the one before: tables, indexes, and columns that are nullable or have a
server default. So nodes of the last release run on, and `schema.py` is all that a change edits.
"""
