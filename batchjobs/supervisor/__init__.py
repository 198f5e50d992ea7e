"""The framework's actors, their messages, and the pure rules that they apply.

The actors tell one another and never wait for answers. What they must not lose is in the store
or on the `Node`, so one that dies is simply started again.
"""
