"""A run's planned trials, and the results, summaries and reviews that are stored for them."""
