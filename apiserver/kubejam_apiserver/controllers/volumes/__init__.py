"""The controllers that bind, provision, protect and reclaim persistent volumes."""
