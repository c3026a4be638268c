"""The Admin pages and the Devices page."""
