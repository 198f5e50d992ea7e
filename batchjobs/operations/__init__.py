"""Commands and queries that need only a store and a clock, so any process can give them."""
