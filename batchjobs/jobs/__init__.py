"""What users subclass, and how a run drives it."""
