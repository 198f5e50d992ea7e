"""`executor = "dask"`: actors on the workers of a Dask cluster.

Dask only carries the calls. The plan, the attempts and the pacing stay on the run's node.
"""
