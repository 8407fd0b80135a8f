"""The controllers that make pods."""
