"""Find and compare text, numbers, dates, choices and patterns in an answer."""
