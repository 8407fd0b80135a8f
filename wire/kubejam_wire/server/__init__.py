"""hypercorn, subclassed to hold many idle watches and to fail as a real apiserver does."""
