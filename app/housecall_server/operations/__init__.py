"""What whoever runs the server needs: logs, metrics, and a place behind a proxy."""
