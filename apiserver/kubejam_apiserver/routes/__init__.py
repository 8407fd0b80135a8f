"""URLs to registry calls, and their results to bytes."""
