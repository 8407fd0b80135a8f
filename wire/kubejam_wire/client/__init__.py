"""An HTTP/2 client that treats streams as Go does: one connection class and one pool."""
