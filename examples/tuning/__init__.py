"""A long job to tune from Consul while it runs."""
