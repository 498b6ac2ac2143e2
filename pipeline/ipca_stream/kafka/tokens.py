"""OAuth tokens from a user's own function, as MSK's IAM login needs."""

import pkgutil
import time
from collections.abc import Callable
from typing import Any

from ipca_stream.core.errors import SettingsError

_LATEST_EXPIRY = 1e11  # epoch seconds; anything later is a count of milliseconds


def token_source(name: str) -> Callable[[str | None], tuple[Any, ...]]:
    """For librdkafka, which calls it from a thread of its own, and tries again 10 s after an error.

    It checks each answer, since one of another shape would crash the process.
    """
    try:
        function = pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise SettingsError(
            f"oauth_function: {error}; give MODULE:FUNCTION, with the module on PYTHONPATH"
        ) from None

    def token(config: str | None) -> tuple[Any, ...]:
        try:
            answer = function(config)
        except Exception as error:
            raise SettingsError(f"oauth_function {name} failed: {error!r}") from None
        match answer:
            case (str(), int() | float() as expiry, *rest) if _is_sound(expiry, rest):
                return tuple(answer)
        raise SettingsError(
            f"oauth_function {name} must return a token and its expiry, in epoch seconds"
        )

    return token


def _is_sound(expiry: float, rest: list[Any]) -> bool:
    """A principal and a dict of SASL extensions may follow."""
    shapes: list[list[type]] = [[], [str], [str, dict]]
    return time.time() < expiry < _LATEST_EXPIRY and list(map(type, rest)) in shapes
