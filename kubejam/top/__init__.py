"""`kubejam top`: what it reads, what it makes of that, and how it shows it."""
