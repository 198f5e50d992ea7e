"""Claims slots, starts runs, passes orders on to them, and times them out."""
