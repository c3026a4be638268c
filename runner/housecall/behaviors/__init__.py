"""From a behavior in a sentence to an ordinary suite."""
