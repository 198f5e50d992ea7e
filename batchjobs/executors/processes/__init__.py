"""`executor = "process"`: spawned worker processes, each hosting one actor at a time."""
