"""`batch_transaction`: a row in the user's database that commits with a batch's own writes."""
