"""What users extend and are handed. It knows nothing of the engine that runs it."""
