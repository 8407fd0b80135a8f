"""The encodings of requests and replies."""
