"""Complete jobs, written as a user would write them."""
