"""The web pages. Each feature folder has its own templates/ and static/."""
