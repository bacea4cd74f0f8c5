"""What Shardgrad raises and warns with."""


class Error(RuntimeError):
    """A failure whose message names the cause."""


class InputError(Error, ValueError):
    """A mistake in the settings or the data."""


class ArgumentError(InputError, TypeError):
    """An unknown keyword, or an argument of the wrong type."""


class Stopped(KeyboardInterrupt):
    """A signal, or another rank, asked the work to stop."""


class ShardgradWarning(UserWarning):
    """Something that is allowed but probably unwanted."""
