"""The things under test, each kind behind one small Protocol."""
