"""Settings of the live pipeline."""

from dataclasses import dataclass

from ipca_stream.settings.values import nanoseconds, setting


@dataclass(frozen=True, kw_only=True)
class LiveSettings:
    lateness: str = setting("1s", "How far behind its partition's newest stamp a tick may be.")

    def __post_init__(self) -> None:
        nanoseconds(self.lateness, "lateness")
