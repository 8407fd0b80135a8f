"""The controllers that run pods to completion, once or on a schedule."""
