"""Calls from the server to admission and conversion webhooks."""
