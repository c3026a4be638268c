"""Read cases from a file of their own."""
