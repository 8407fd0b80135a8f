"""The workload service of docker-compose.yml. It is not a public command."""
