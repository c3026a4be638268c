"""`housecall runner`: take the team's runs on this device."""
