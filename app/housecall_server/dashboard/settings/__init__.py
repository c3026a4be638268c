"""The pages that change a team's settings and behaviors."""
