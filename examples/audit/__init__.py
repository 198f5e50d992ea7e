"""A file integrity audit: what was added, changed or removed in a folder since the last run."""
