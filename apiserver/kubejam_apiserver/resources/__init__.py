"""Resources as data: the generated table, the shapes of their objects, and each kind's rules."""
