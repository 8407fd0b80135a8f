"""`kubejam top` reads a server's connections and shows who holds their streams."""
