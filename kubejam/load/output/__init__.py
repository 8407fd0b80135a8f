"""What a run shows and writes: its plan, its tables, result.json, report.html and comparisons."""
