"""The error for a log that is too short to fit a model."""


class InsufficientDataError(ValueError):
    """An application has too few usable rows. The message says what is missing."""
