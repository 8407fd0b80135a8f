"""This package reads the ConfigMaps and Secrets that a node's pods refer to."""
