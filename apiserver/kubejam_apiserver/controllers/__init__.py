"""The controllers. They run in the server's process, and work through the registry alone."""
