"""The REST routes and the routes that runners call, by feature."""
