"""What trials and runs yield."""
