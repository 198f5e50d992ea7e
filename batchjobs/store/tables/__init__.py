"""The statements of each subject, as functions of a transaction."""
