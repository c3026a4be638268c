"""Read a CSV, TSV or xlsx file as a table of text."""
