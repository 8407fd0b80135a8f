"""kubernetes#61190: one change rolls a DaemonSet for minutes, and the patches after it get the blame."""
