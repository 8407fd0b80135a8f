"""What every request passes before a backend serves it: the journal, audit and faults."""
