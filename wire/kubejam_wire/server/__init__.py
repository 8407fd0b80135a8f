"""An HTTP server on hypercorn that holds many idle watches and can fail as a real apiserver does."""
