"""What every other package needs: the clock, durations, errors, metrics, and reading users' files."""
