"""Settings of the metrics and the live page."""

from dataclasses import dataclass

from ipca_stream.settings.values import require, setting


@dataclass(frozen=True, kw_only=True)
class MonitorSettings:
    port: int = setting(8000, "Port of the live page and /metrics; 0 picks a free one.")
    host: str = setting("127.0.0.1", "Address on which that port listens.")

    def __post_init__(self) -> None:
        require(0 <= self.port <= 65535, "port", self.port, "from 0 to 65535")
