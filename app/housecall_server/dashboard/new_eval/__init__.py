"""The pages that start an eval."""
