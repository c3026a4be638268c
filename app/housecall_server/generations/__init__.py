"""Generated categories and cases, kept so that they are paid for once."""
