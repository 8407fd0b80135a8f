"""`kubejam load`: open-loop load on any apiserver, measured as its clients experience it."""
