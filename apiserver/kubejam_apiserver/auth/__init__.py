"""Authentication and authorization: who makes a request, and whether that user may."""
