"""The pages that sign a person in, and that approve a device."""
