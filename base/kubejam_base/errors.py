"""The two failures that a command reports to its user, as one line and an exit code."""


class BadInput(Exception):
    """A file, flag or setting is wrong. The message names it, the cause and the way out."""


class CannotRun(Exception):
    """The input is fine, but the machine or the cluster does not allow the work."""
