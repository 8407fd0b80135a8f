"""Each command's flags and help. They import the work itself only when they run."""
