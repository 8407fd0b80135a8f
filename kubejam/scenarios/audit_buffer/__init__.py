"""kubernetes#60500: audit events wait in memory behind a slow backend."""
