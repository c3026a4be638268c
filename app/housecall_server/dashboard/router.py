"""Every router of the dashboard. The app includes each by itself, since nesting them would slow its start."""

from fastapi import APIRouter

ROUTERS: list[APIRouter] = [
    # One line for each module of pages.
]
