"""The controllers that keep a number of pods running."""
