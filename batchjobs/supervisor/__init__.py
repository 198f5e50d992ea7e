"""A node's own actors. Each owns its state, and tells the others what has changed.

What they must not lose is in the store, so one that dies is simply started again.
"""
