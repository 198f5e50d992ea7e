"""The one reading of what jobs and nodes are doing, and of what is a problem."""
