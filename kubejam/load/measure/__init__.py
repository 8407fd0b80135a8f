"""Times operations, and tells the server's delays from the generator's own."""
