"""Read CSV, TSV and xlsx into rows of text. The server uses this too, so it imports no other part of `suites`."""
