"""What limits an apiserver under load: its CPU, max-in-flight, and API Priority and Fairness."""
