"""The errors that users can act on. The command line prints one as a line and exits with status 2."""


class FirstseenError(Exception):
    """The message says what went wrong, where, and how to fix it."""


class InputError(FirstseenError, ValueError):
    """A file, option or name that cannot be used."""


class RefusedError(FirstseenError):
    """A valid request that was not carried out, such as an update that fails its check."""
