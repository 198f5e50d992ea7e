"""The formats that need a parser of their own."""
