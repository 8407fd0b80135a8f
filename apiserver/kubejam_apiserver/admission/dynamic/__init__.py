"""Admission that users configure through API objects: webhooks and validating policies."""
