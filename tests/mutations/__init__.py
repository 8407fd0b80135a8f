"""Valid objects of every built-in kind, and seeded mutations of them to send to two servers."""
