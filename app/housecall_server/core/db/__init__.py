"""Connections, transactions and the schema version, on SQLite or PostgreSQL."""
