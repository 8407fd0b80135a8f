"""The objects that a run creates, built without any request."""
