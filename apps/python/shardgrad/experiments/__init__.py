"""The commands sweep and report. They need no other part of the package."""


class UsageError(Exception):
    """A mistake that the person running the script can fix."""
