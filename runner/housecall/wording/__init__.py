"""The phrases that the reports and the dashboard share."""
