"""An incremental sync from a paged HTTP API, inside a FastAPI service."""
