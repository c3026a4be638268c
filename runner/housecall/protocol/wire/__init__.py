"""The requests and replies of the REST API and of the device protocol."""
