"""The controllers that publish where a Service can be reached."""
