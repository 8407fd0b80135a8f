"""What an exploration writes: text, result.json, replay files, JUnit XML and the report."""
