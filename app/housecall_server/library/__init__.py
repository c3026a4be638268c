"""What a team stores to run later: suites, behaviors and spreadsheets."""
