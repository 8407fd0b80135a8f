"""No container really runs. Rules and annotations say how each one behaves."""
