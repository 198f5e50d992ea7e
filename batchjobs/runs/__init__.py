"""One run as a state machine. It calls no user code, does no I/O and never waits.

Each of a run's actors has a lane: a generator that yields the next step, and is sent what came of
it. `lifecycle.py` is the top of that generator. Whoever drives the lanes advances one at a time.
"""
