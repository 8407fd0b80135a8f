"""The checks and warnings for a pod's spec, whether it is in a Pod or in a template."""
