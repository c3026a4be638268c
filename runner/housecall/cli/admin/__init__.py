"""`housecall admin`."""
