"""This package registers the Node object and sends the node's heartbeats."""
