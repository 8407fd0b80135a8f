"""What a run asks of the cluster, puts into it and takes out again."""
