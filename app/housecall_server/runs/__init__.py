"""What is stored about a run: its row, lease, results and comparisons."""
