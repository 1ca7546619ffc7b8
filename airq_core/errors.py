"""Failures that a user can act on. Each message says what failed, the value found and what to do next."""


class AirqError(Exception):
    """The base class of errors that are shown as one message, without a traceback."""

    exit_status = 1


class UsageError(AirqError):
    """An invalid argument or setting."""

    exit_status = 2


class UnknownCityError(UsageError):
    """A name, pinyin or code that matches no city, or several."""


class FeedError(AirqError):
    """An external service is unreachable, or its response is invalid."""


class UnreadableFileError(AirqError):
    """A user's file is damaged, ambiguous, too large, or not in the format that its name implies."""


class TruncatedFileError(UnreadableFileError):
    """A user's file ends before its content does, as one that is still being copied would."""


class OutOfAreaError(UnreadableFileError):
    """No place lies inside the grid of a user's file."""


class StoreError(AirqError):
    """The database cannot be used."""


class ModelUnavailableError(AirqError):
    """A model cannot be fitted or run, for the reason that a subclass names. The run continues without it."""


class InsufficientDataError(ModelUnavailableError):
    """A model lacks history or weather. This is not a fault: it serves once enough data is stored."""


class FitFailedError(ModelUnavailableError):
    """A model had enough data, but its fit diverged or failed its checks."""


class DamagedFitError(ModelUnavailableError):
    """A saved fit is corrupt or outdated, so it can never be loaded."""


class FitLoadError(ModelUnavailableError):
    """Loading a saved fit failed for a reason outside its data, such as a lack of memory."""


class DeliveryError(AirqError):
    """A channel did not confirm a message.

    If `is_permanent`, retrying will not help until the cause is fixed. If `may_have_arrived`, a retry may duplicate it.
    """

    def __init__(self, message: str, is_permanent: bool = False, may_have_arrived: bool = False) -> None:
        super().__init__(message)
        self.is_permanent = is_permanent
        self.may_have_arrived = may_have_arrived


class RateLimitError(DeliveryError):
    """A channel is reachable, but rejected the message because of a rate limit."""


class PluginError(AirqError):
    """A model that another package declares cannot be loaded."""
