"""What every other layer uses: settings, errors, signals, the database and the blob store."""
