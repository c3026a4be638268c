"""Find the run or the stored suite that somebody means by an id, an address or a name."""
