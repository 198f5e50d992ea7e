"""Jobs inside the workers of a Django site under gunicorn."""
