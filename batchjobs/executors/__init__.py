"""Where actors and their coroutines run."""
