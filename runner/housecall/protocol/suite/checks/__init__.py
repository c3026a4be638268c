"""The checks that a suite can hold, and the values that they compare with."""
