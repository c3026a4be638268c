"""Operating a server: logs, metrics, startup checks, backups, pruning and offline commands."""
