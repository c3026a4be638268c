"""Pure functions from stored results to rates, intervals and the gate."""
