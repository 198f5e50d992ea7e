"""A job's actor, on the node or in a worker: how it is made, called and watched."""
