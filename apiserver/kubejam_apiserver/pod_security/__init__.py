"""The Pod Security Standards: what the levels baseline and restricted forbid."""

LABEL_PREFIX = "pod-security.kubernetes.io/"
