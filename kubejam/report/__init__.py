"""report.html: one offline page for a run of any scenario or load profile."""
