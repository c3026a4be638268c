"""A world as a suite declares it: records, and the actions that an agent can take on them."""
