"""Work that nothing waits for: deleting what is old, and calling listeners."""
