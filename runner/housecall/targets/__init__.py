"""The things under test. `kinds` has the table of them, and `base` the interface that they share."""
