"""Timing operations, and telling the server's delays from the generator's own."""
