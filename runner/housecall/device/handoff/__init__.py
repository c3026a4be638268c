"""`housecall run --token`: claim a session that the server wrote, and execute it."""
