"""The built-in controllers. They run in the server's process, and work only through the registry."""
