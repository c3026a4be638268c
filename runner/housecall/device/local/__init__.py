"""Runs that this device submits and executes itself."""
