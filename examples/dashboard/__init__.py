"""A pretend shop, to give the dashboard something to show."""
