"""The node itself: its Node object, its Lease and its heartbeats."""
