"""What a saved state holds. These records are the stored format, apart from any running code.

To change one, add a step to `migrations.py`, and what the last release wrote to `tests/stored/`.
Each record mirrors the running one of the same name, where its fields are explained. An array has
one value for each column unless a comment gives its shape.
"""

from typing import Any

from msgspec import Struct

from ipca_stream.core.arrays import Flags, Floats, Ints


class SavedRecord(Struct, forbid_unknown_fields=True):
    pass


class SavedCarry(SavedRecord):
    last_bar: Floats
    last_row: Floats
    owed: Floats
    owed_market: Floats
    night: Floats


class SavedSpreads(SavedRecord):
    variance: Floats
    least: Floats
    trades: Floats
    loudness: Floats  # (3, columns)


class SavedLevels(SavedRecord):
    time_of_day: Floats  # (2, 1440)
    gap: Floats  # (2, 12)
    night: Floats  # (2, 1)


class SavedBlock(SavedRecord):
    """(refit_every, columns) each."""

    returns: Floats
    span: Floats
    awake: Floats


class SavedSeason(SavedRecord):
    level: Floats  # (2, 1440)
    evidence: Floats  # (2, 1440)
    slots: Ints  # (refit_every,)
    clock: Ints  # (5,)


class SavedStatistics(SavedRecord):
    rows: Floats
    squares: Floats
    damped_rows: Floats
    damped_squares: Floats
    trades: Floats
    missed: Floats
    strain: Floats
    moves: Floats
    recent_moves: Floats  # (32, columns)


class SavedScales(SavedRecord):
    member: Flags
    shaping: Flags
    scale: Floats
    volatility: Floats
    own_share: Floats
    variance: Floats
    residual_variance: Floats
    freedom: Floats


class SavedScores(SavedRecord):
    errors: Floats  # (2, ceiling + 1)
    symbols: int


class SavedLinks(SavedRecord):
    partner: Ints
    follows: Flags
    evidence: Floats
    sums: Floats  # (2, 3, columns)
    pending: Floats  # (2, 2, columns)
    pending_rows: Floats
    signatures: Ints  # (2, columns)


class SavedLearner(SavedRecord):
    statistics: SavedStatistics
    scales: SavedScales
    scores: SavedScores
    links: SavedLinks
    factor: Floats  # (rank, columns)
    vectors: Floats  # (ceiling, columns)
    eigenvalues: Floats  # (rank,)
    ids: Ints  # (rank,)
    last_id: int
    noise: float
    total_weight: float
    k: int


class SavedStream(SavedRecord):
    clock: Ints  # (4,)
    carry: SavedCarry
    spreads: SavedSpreads
    levels: SavedLevels
    block: SavedBlock
    season: SavedSeason
    number: int
    regime: Floats  # (2,)
    learner: SavedLearner


class SavedSubspace(SavedRecord):
    symbols: list[str]
    scale: Floats  # (symbols,)
    vectors: Floats  # (symbols, k)


class SavedWatch(SavedRecord):
    k_changes: int
    alarms: int
    comovements: list[float]  # what each alarm has been fed
    shares: list[float]
    subspaces: list[SavedSubspace]
    rows_since_subspace: int


class SavedWatermarks(SavedRecord):
    """(sources,) each."""

    trusted: Ints
    passed: Ints
    run: Ints
    run_start: Ints
    disorder: Floats
    paused_share: Floats


class SavedOpenBars(SavedRecord):
    names: list[str]  # of the directory
    keys: Ints  # (cells, 5)
    values: Floats  # (cells, 3)
    marks: Ints  # (3,)
    newest: Ints  # (names,)
    watermarks: SavedWatermarks
    late: dict[int, int]


class SavedQuotes(SavedRecord):
    log_price: Floats
    number: Ints
    busy_bar: Ints
    end: Ints


class SavedMovers(SavedRecord):
    last_move: Floats
    moves: Floats
    prompt_share: Floats
    waiting: Flags


class SavedColumns(SavedRecord):
    names: list[str]  # of the first columns; the rest are spare
    clock: Ints  # (3,)
    day_clock: Ints  # (3,)
    recent_days: list[int]  # of the last few daily bars
    quotes: SavedQuotes
    movers: SavedMovers


class SavedFilter(SavedRecord, tag_field="kind", tag="filter"):
    settings: dict[str, Any]
    stream: SavedStream
    symbols: list[str | int] | None  # of the columns, if they were given names


class SavedEngine(SavedRecord, tag_field="kind", tag="engine"):
    settings: dict[str, Any]  # a state of version 1 lacks some
    open_bars: SavedOpenBars
    columns: SavedColumns
    stream: SavedStream
    watch: SavedWatch | None
    # Corporate actions: when, the symbol, which part, and its value, or None once it has acted.
    actions: list[tuple[int, str, str, float | str | None]] = []
