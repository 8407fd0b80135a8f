"""The command line. `app` declares the flags, and imports a command only when it runs."""
