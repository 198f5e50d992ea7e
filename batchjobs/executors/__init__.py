"""Drives the lanes of runs, and gives their actors a place: a thread, a process or Dask."""
