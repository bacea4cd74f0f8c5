"""The parts of scripts/sweep and scripts/report."""


class UsageError(Exception):
    """A mistake that the person running the script can fix."""
