"""`kubejam proxy`: the front of a kubejam server, with any real apiserver as its backend."""
