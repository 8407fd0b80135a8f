"""Runs the Python clients' watch helpers through faults. docs/clients.md has the method."""
