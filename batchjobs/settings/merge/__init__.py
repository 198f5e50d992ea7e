"""From layers to each job's validated settings."""
