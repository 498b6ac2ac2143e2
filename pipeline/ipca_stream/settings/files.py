"""Settings that say how ticks are laid out."""

from dataclasses import dataclass

from ipca_stream.settings.values import setting


@dataclass(frozen=True, kw_only=True)
class ColumnSettings:
    columns: dict[str, str] = setting(
        {}, "Which field holds what, such as ts=time,symbol=data.s,price=last."
    )

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    def __post_init__(self) -> None:
        pass
