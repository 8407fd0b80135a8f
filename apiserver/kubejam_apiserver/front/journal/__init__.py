"""What outside clients have asked, and what their connections hold."""
