"""Finds a controller's bugs by running its workload many times, each time with one fault."""
