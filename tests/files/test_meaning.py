"""What a stamp or a row means, in layouts that no vendor's entry covers."""

import re
import shlex
from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ipca_stream import IpcaError, replay
from ipca_stream.core.durations import MINUTE
from tests.files.reading import at, read, rows, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NEW_YORK = {"timezone": "America/New_York", "calendar": "XNYS"}
WEEKDAYS = [x.date() for x in pd.bdate_range("2024-02-05", periods=15)]


@pytest.fixture
def replayed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, **flags):
        files = files if isinstance(files, dict) else {"t.csv": files}
        write(tmp_path, files)
        return replay(list(files), **flags)

    return run


def table(header, lines):
    return "\n".join([header, *lines, ""])


def closes(stamps, header="ts,symbol,close"):
    return table(header, (f"{x},A,{50 + n / 8}" for n, x in enumerate(stamps)))


def ends(frame):
    return frame["ts"].dt.strftime("%m-%d %H:%M").to_list()


def walk(count, seed=0, step=0.001):
    return (50 * np.exp(np.random.default_rng(seed).normal(0, step, count).cumsum())).round(4)


@pytest.mark.parametrize("offset", ["+01:00", "+09:00", "-05:00", "Z"])
@pytest.mark.parametrize("flags", [{}, {"calendar": "XPAR"}, {"timezone": "Europe/Paris"}])
def test_local_midnight_is_the_date_as_written(offset, flags, replayed):
    found = replayed(closes(f"{x} 00:00:00{offset}" for x in WEEKDAYS), **flags)
    assert found["date"].to_list() == WEEKDAYS


def test_local_midnight_in_a_frame_is_too_and_in_utc_the_reader_asks():
    stamps = pd.DatetimeIndex(WEEKDAYS).tz_localize("Asia/Tokyo")
    frame = pd.DataFrame({"A": walk(15)}, stamps)
    assert replay(frame)["date"].to_list() == WEEKDAYS
    with pytest.raises(IpcaError, match=r"Sundays but on no Saturday.*--timezone"):
        replay(frame.tz_convert("UTC"))
    assert replay(frame.tz_convert("UTC"), timezone="Asia/Tokyo")["date"].to_list() == WEEKDAYS


def epochs(days, hour=0):
    return [at(str(day)) + hour * 60 * MINUTE for day in days]


EVERY_DAY = [date(2024, 2, 5) + timedelta(n) for n in range(15)]


@pytest.mark.parametrize(
    ("stamps", "flags", "first_end"),
    [
        (epochs(WEEKDAYS), {"timezone": "America/New_York"}, "02-06 05:00"),
        (epochs(WEEKDAYS), {"timezone": "Asia/Tokyo"}, "02-05 15:00"),
        (epochs(WEEKDAYS, 21), {}, "02-06 00:00"),
        (epochs(WEEKDAYS, -2), {"stamps": "start"}, "02-06 00:00"),
        (epochs(EVERY_DAY), {}, "02-06 00:00"),
        (epochs(EVERY_DAY), {"timezone": "Asia/Tokyo"}, "02-06 15:00"),
        (epochs(EVERY_DAY, 16), {}, "02-07 00:00"),
        (epochs(EVERY_DAY[::3]), {}, "02-08 00:00"),
    ],
)
def test_a_day_that_starts_at_another_hour_counts_from_its_end(stamps, flags, first_end, replayed):
    found = replayed(closes(stamps), **flags)
    assert (ends(found)[0], len(found)) == (first_end, len(stamps))


def test_londons_midnights_are_refused_in_utc(replayed):
    days = pd.bdate_range("2024-03-04", "2024-04-30", tz="Europe/London")
    with pytest.raises(IpcaError, match="--timezone"):
        replayed(closes(days.as_unit("s").asi8))


def test_midnight_among_other_times_stays_an_instant(reader_of):
    lines = [f"2024-02-05 00:0{m}:00+01:00,S{n},5" for m in (0, 1) for n in range(120)]
    assert rows(reader_of(table("ts,symbol,price", lines)))[0][0] == at("2024-02-04T23:00")


def test_a_session_that_opens_the_evening_before_is_one_daily_bar(replayed):
    hours = pd.date_range("2024-02-04 17:20:07", "2024-02-06 15:30", freq="h", tz="America/Chicago")
    found = replayed(closes(hours, "ts,symbol,price"), calendar="CMES", bar="1d")
    assert found["date"].to_list() == WEEKDAYS[:2]
    assert ends(found) == ["02-05 23:00", "02-06 23:00"]


def test_a_closing_print_just_after_the_close_sets_the_days_price(replayed):
    times = {"15:59:58": 1, "16:00:00.3": 2, "16:00:30": 3}
    lines = [
        f"{day} {x},A,{n * k + 5}" for k, day in enumerate(WEEKDAYS[:2]) for x, n in times.items()
    ]
    found = replayed(table("ts,symbol,price", lines), bar="1d", **NEW_YORK)
    assert found["ret"][1] == pytest.approx(np.log(7 / 5))


def test_londons_closing_auction_comes_minutes_after_its_close(replayed):
    lines = ["2024-02-05 16:29:07,A,5", "2024-02-06 16:35:12,A,7", "2024-02-06 17:00:07,A,9"]
    found = replayed(table("ts,symbol,price", lines), bar="1d", calendar="XLON", timezone="UTC")
    assert found["ret"][1] == pytest.approx(np.log(7 / 5))


def test_the_stamps_that_spark_writes_are_utc(tmp_path):
    ticks = {"ts": [datetime(2024, 2, 5, 15, 0, 7)], "symbol": ["A"], "price": [1.0]}
    pq.write_table(pa.table(ticks), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert rows(read(tmp_path, **NEW_YORK))[0][0] == at("2024-02-05T15:00:07")


FIVES = pd.date_range("2024-02-05 09:35", "2024-02-05 16:00", freq="5min")
LATER = FIVES + timedelta(seconds=7)
MONTH_ENDS = [date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 28)]
HOURS = [f"{day} {hour:02}:30" for day in WEEKDAYS[:3] for hour in range(9, 16)]


def test_bars_that_are_stamped_at_their_end_keep_their_stamps(replayed):
    for found in (
        replayed(closes(FIVES), stamps="end", **NEW_YORK),
        replayed(closes(FIVES, "bar_end,symbol,close"), **NEW_YORK),
    ):
        assert ends(found) == [f"{x + timedelta(hours=5):%m-%d %H:%M}" for x in FIVES]


@pytest.mark.parametrize(
    ("stamps", "flags", "first_ends"),
    [
        (HOURS, {}, ["02-05 10:30", "02-05 11:30"]),
        (HOURS, {"bar": "1h"}, ["02-05 11:00", "02-05 12:00"]),
        (FIVES, {"bar": "1m"}, ["02-05 09:40", "02-05 09:45"]),
        (FIVES, {"bar": "1m", "stamps": "instant"}, ["02-05 09:36", "02-05 09:41"]),
        (LATER, {"bar": "1m", "stamps": "start"}, ["02-05 09:41", "02-05 09:46"]),
        (WEEKDAYS, {"bar": "1h"}, ["02-06 00:00", "02-07 00:00"]),
        (WEEKDAYS[::5], {}, ["02-12 00:00", "02-19 00:00"]),
        (WEEKDAYS[::5], {"bar": "1d"}, ["02-12 00:00", "02-19 00:00"]),
        (WEEKDAYS[4::5], {}, ["02-10 00:00", "02-17 00:00"]),
        (WEEKDAYS[::5], {"stamps": "end"}, ["02-06 00:00", "02-13 00:00"]),
        ([date(2024, m, 1) for m in (1, 2, 3, 4)], {}, ["02-01 00:00", "03-01 00:00"]),
        (MONTH_ENDS, {}, ["02-01 00:00", "03-01 00:00"]),
    ],
)  # fmt: skip
def test_no_close_is_used_before_its_bar_has_ended(stamps, flags, first_ends, replayed):
    assert ends(replayed(closes(stamps), **flags))[:2] == first_ends


def test_a_calendar_keeps_a_last_bar_that_the_close_cuts_short(replayed):
    assert len(replayed(closes(HOURS), **NEW_YORK)) == len(HOURS)


def test_hourly_bars_at_half_past_are_learned_from():
    days = pd.bdate_range("2024-01-02", periods=80)
    stamps = pd.DatetimeIndex([x + timedelta(hours=h + 14.5) for x in days for h in range(7)])
    market = np.log(walk(len(stamps), 99, 0.004))
    frame = pd.DataFrame(
        {f"S{n}": walk(len(stamps), n) * np.exp(market) for n in range(20)}, stamps
    )
    found = replay(frame).tail(20 * 70).filter(status="ok")
    assert len(found) == 20 * 60 and found["residual"].std() < 0.0012


def test_what_publish_sends_is_stamped_at_the_end_of_its_bar(reader_of):
    (ticks,) = reader_of(closes(FIVES))
    assert ticks.ts[0] == at("2024-02-05T09:40") - 1


def test_bars_of_different_lengths_are_refused(replayed):
    other = closes(FIVES[::2]).replace(",A,", ",B,")
    with pytest.raises(IpcaError, match=r"A.csv holds bars of 5m and B.csv of 10m"):
        replayed({"A.csv": closes(FIVES), "B.csv": other})
    for text in (
        closes(FIVES) + other.partition("\n")[2],
        closes([*FIVES[::2] - timedelta(1), *FIVES]),
    ):
        with pytest.raises(IpcaError, match=r"bars of 5m and t.csv of 10m"):
            replayed(text)


def tape(header, *lines):
    """Each minute has each line once, at a random time, given the true price."""
    random, start = np.random.default_rng(1), at("2024-02-05T15:00")
    ticks = (
        f"{start + m * MINUTE + random.integers(MINUTE)},{symbol},{line(price)}"
        for seed, symbol in enumerate("ABC")
        for m, price in enumerate(walk(90, seed))
        for line in lines
    )
    return table(f"ts,symbol,{header}", ticks)


MIXED = {
    "venues": ("Venue Name,price", lambda p: f"spot,{p}", lambda p: f"perp,{p * 1.004}"),
    "share classes": ("class,price", lambda p: f"A,{p}", lambda p: f"B,{p / 30}"),
    "strikes": ("strike,price", lambda p: f"100.5,{p}", lambda p: f"102.5,{p * 0.8}"),
    "sides of a quote": ("side,price", lambda p: f"bid,{p}", lambda p: f"ask,{p * 1.006}"),
    "orders": ("kind,price", lambda p: f"trade,{p}", lambda p: f"add,{p * (1 + p % 0.1)}"),
    "quotes": ("type,price", lambda p: f"TRADE,{p}", lambda p: f"BID,{p}", lambda p: f"ASK,{p}"),
    "cancelled": ("flag,price", lambda p: f"0,{p}", lambda p: f"8,{p * (0.95 + p % 0.1)}"),
}  # fmt: skip


@pytest.mark.parametrize("kind", MIXED)
def test_mixed_series_are_refused_with_flags_that_work(kind, replayed):
    text = tape(*MIXED[kind])
    with pytest.raises(IpcaError, match=f'differ by "{MIXED[kind][0].split(",")[0]}"') as refusal:
        replayed(text)
    flags = [shlex.split(x) for x in re.findall(r'--\w+ "(?:\\"|[^"])*"', str(refusal.value))]
    apart, some, every = (replayed(text, **{flag[2:]: value}) for flag, value in flags)
    assert apart["symbol"].n_unique() > 3 == every["symbol"].n_unique()
    if kind in ("venues", "orders", "quotes", "cancelled"):
        want = np.diff(np.log(walk(90)))
        np.testing.assert_allclose(some.filter(symbol="A")["ret"][1:], want, atol=1e-12)


def test_a_tape_with_venues_and_sides_passes(replayed):
    lines = (
        lambda p, v=v, s=s: f"{v},{s},{p + (s == 'buy') * 0.2}"
        for v in "NP"
        for s in ("buy", "sell")
    )
    assert len(replayed(tape("exchange,side,price", *lines))) == 270


def test_one_symbol_on_two_venues_in_two_files_is_refused(replayed):
    files = {
        f"{x}.csv": tape("exchange,price", lambda p, x=x: f"{x},{p}") for x in ("spot", "perp")
    }
    with pytest.raises(IpcaError, match=r"cover the same time.*symbol=symbol\+exchange"):
        replayed(files)
    assert replayed(files, columns="symbol=symbol+exchange")["symbol"].n_unique() == 6


def test_two_closes_for_one_bar_are_refused(replayed):
    text = closes(WEEKDAYS) + "2024-02-07,A,50.3\n"
    with pytest.raises(IpcaError, match='"A" has two different values for 2024-02-07'):
        replayed(text)
    assert len(replayed(text, stamps="instant")) == len(WEEKDAYS)
    with pytest.raises(IpcaError, match='two of the files: "A" has two different values'):
        replayed({"a.csv": closes(WEEKDAYS), "b.csv": closes(WEEKDAYS).replace(",5", ",7")})
    with pytest.raises(IpcaError, match='differ by "expiry"'):
        replayed(
            "date,symbol,expiry,close\n2024-02-05,A,2024-02-29,50\n2024-02-05,A,2024-03-28,50.2"
        )


def test_returns_in_percent_are_refused_until_a_flag_says_so(replayed):
    percent = np.random.default_rng(0).normal(0, 1.5, (2, 15)).round(2)
    lines = [
        f"{x},{s},{r}"
        for s, own in zip("AB", percent, strict=True)
        for x, r in zip(WEEKDAYS, own, strict=True)
    ]
    text = table("date,symbol,return", [*lines, "2024-02-26,A,-9999"])
    for flags in ({}, {"returns": "simple"}):
        with pytest.raises(IpcaError, match=r"too large for fractions.*--percent"):
            replayed(text, **flags)
        found = replayed(text, percent=True, **flags).filter(symbol="A")
        np.testing.assert_allclose(found["ret"][1:], np.log1p(percent[0, 1:] / 100))


@pytest.mark.parametrize("cell", ["0.25", "0.25%"])
def test_a_header_may_say_percent(cell, reader_of):
    reader = reader_of(f"date,symbol,Return (%)\n2024-02-05,A,{cell}\n")
    assert rows(reader)[0][2] == pytest.approx(0.0025, rel=0.002)


@pytest.mark.parametrize("code", ["-99", "-66.0", "-999.99", "999"])
def test_a_code_for_no_return_is_a_bad_tick(code, reader_of):
    assert reader_of(f"date,symbol,ret\n2024-02-05,A,0.01\n2024-02-06,A,{code}\n").faults[0] == 1


@pytest.mark.parametrize(
    "zero", ["1970-01-01 05:30:00", "1969-12-31T19:00:00", "1900-01-01 00:00:00"]
)
def test_a_zero_epoch_is_a_bad_stamp(zero, reader_of):
    assert reader_of(closes([zero, *FIVES])).faults[0] == 1


def test_a_halt_that_repeats_its_close_has_no_rows_but_an_index_with_no_volume_has(replayed):
    halt = [(5, 9), (6, 9), (6, 0), (6, 0), (7, 9), (7, 9)]
    bars = list(zip(FIVES, halt, strict=False))
    long = [f"{t},A,{p},{v}\n{t},INDEX,{n + 1},0" for n, (t, (p, v)) in enumerate(bars)]
    wide = [f"{t},{p},{v},{n + 1},0" for n, (t, (p, v)) in enumerate(bars)]
    by_day = {f"{n}.csv": table("ts,symbol,close,volume", [x]) for n, x in enumerate(long)}
    header = "ts,A.Close,A.Volume,INDEX.Close,INDEX.Volume"
    for files in (table("ts,symbol,close,volume", long), by_day, table(header, wide)):
        found = replayed(files)
        assert found.filter(symbol="A")["gap"].to_list() == [None, 1, 3, 1]
        assert len(found.filter(symbol="INDEX")) == 6
    currency = (f"{t},{1 + n // 2},0" for n, t in enumerate(FIVES))
    assert len(replayed({"EURUSD.csv": table("ts,close,volume", currency)})) == len(FIVES)


def test_a_quotes_blank_side_stands_as_it_was(reader_of, monkeypatch):
    monkeypatch.setattr("ipca_stream.files.formats.text.BLOCK", 60)
    quotes = ["A,,12", "A,10,", "B,1,3", "A,,14", "B,2,", "A,oops,", "A,11,"]
    text = table(
        "ts,symbol,bid,ask",
        (f"{t + timedelta(0, 7)},{x}" for t, x in zip(FIVES, quotes, strict=False)),
    )
    assert [x[2] for x in rows(reader_of(text))] == [None, 11, 2, 12, 2.5, None, 12.5]


@pytest.mark.parametrize(
    "header",
    ["Date,A,Date,B", "Date,A,,B", "Date,A,Date.1,B", ",A,,B", "A,,B,\nDate,PX_LAST,Date,PX_LAST"],
)
def test_each_symbol_of_a_wide_table_may_have_its_own_dates(header, replayed):
    lines = ["2024-02-05,1,2024-02-05,4", "2024-02-06,2,2024-02-07,5", "2024-02-07,3,,"]
    found = replayed(table(header, lines)).select(pl.col("date").dt.day(), "symbol").rows()
    assert found == [(5, "A"), (5, "B"), (6, "A"), (7, "A"), (7, "B")]


def test_volumes_are_not_taken_for_symbols(replayed):
    volumes = np.random.default_rng(0).integers(1e5, 1e6, 15)
    lines = [f"{x},{p},{p},{v},{v}" for x, p, v in zip(WEEKDAYS, walk(15), volumes, strict=True)]
    found = replayed(table("Date,A_Close,B_Close.1,A_Volume,B_Volume.1", lines))
    assert set(found["symbol"]) == {"A", "B"}
    assert set(replayed(table("Date,A,B,A Vol,B Vol", lines))["symbol"]) == {"A", "B"}
    with pytest.raises(IpcaError, match="Umsatz A, Umsatz B cannot be prices"):
        replayed(table("Date,Kurs A,Kurs B,Umsatz A,Umsatz B", lines))


@pytest.mark.parametrize(
    "name",
    [
        "AB2024-02-0{}_.csv",
        "AB2024020{}.csv",
        "AB0{}022024.csv",
        "AB_0{}FEB2024.csv",
        "AB-24020{}.csv",
        "AB_Candlestick_1_M_BID_0{0}.02.2024-0{0}.02.2024.csv",
    ],
)
def test_a_date_in_a_files_name_is_no_part_of_the_symbol(name, replayed):
    files = {name.format(day): f"ts,price\n2024-02-0{day} 10:00:07,5\n" for day in (5, 6)}
    assert replayed(files)["symbol"].to_list() == ["AB", "AB"]


def test_the_advice_for_a_file_without_a_header_fits_it(replayed):
    files = {"AB.txt": "".join(f"03/17/2025,09:3{m},1.5,9.5,1.25,2.{m}5,100\n" for m in range(5))}
    with pytest.raises(IpcaError, match=r"--columns ts=1\+2,price=6$"):
        replayed(files)
    assert replayed(files, columns="ts=1+2,price=6")["ret"][1] == pytest.approx(np.log(2.15 / 2.05))
    for column in (2, 6):
        with pytest.raises(IpcaError, match="which are no symbols"):
            replayed(files, columns=f"ts=1,symbol={column},price=3")


@pytest.mark.parametrize(("column", "flags"), [("date", {}), ("timestamp", {"vendor": "excel"})])
@pytest.mark.parametrize("count", ["45733.3958333333", "45733.39583"])
def test_a_spreadsheets_day_count_may_have_a_time(column, flags, count, reader_of):
    reader = reader_of(
        f"{column},symbol,price\n45733,A,1\n{count},A,1\n", stamps="instant", **flags
    )
    assert rows(reader)[1][0] == at("2025-03-17T09:30")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"calendar": "XTKS", "timezone": "UTC"}, "78 ticks lie outside the hours of XTKS"),
        ({"symbols": "B"}, "not in --symbols; the input has A"),
        ({"where": "close < 0"}, "--where left out all 78 rows"),
    ],
)
def test_a_replay_that_drops_every_tick_fails(flags, cause, replayed):
    with pytest.raises(IpcaError, match=cause):
        replayed(closes(FIVES), **flags)


def test_in_a_file_that_runs_newest_first_the_top_row_of_a_stamp_is_the_latest(
    replayed, monkeypatch
):
    lines = [f"{t + timedelta(0, 7)},A,{p}" for n, t in enumerate(FIVES) for p in (90, n + 1)]
    want = replayed(table("ts,symbol,price", lines))
    monkeypatch.setattr("ipca_stream.files.formats.text.BLOCK", 200)
    monkeypatch.setattr("ipca_stream.files.parts.RUN", 9)
    monkeypatch.setattr("ipca_stream.files.gathering.PART", 1000)
    assert replayed(table("ts,symbol,price", lines[::-1])).equals(want)
    assert want["ret"][1] == pytest.approx(np.log(2))


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["B", "A"])])
def test_arrow_files_may_have_coded_symbols_and_wide_decimals(kind, tmp_path):
    stamp = datetime(2024, 2, 5, 0, 0, 7, tzinfo=ZoneInfo("UTC"))
    frame = pl.DataFrame({"ts": [stamp] * 2, "symbol": ["A", "B"], "price": [1.5, 2.5]})
    frame.cast({"symbol": kind}).write_ipc(tmp_path / "a.arrow")
    prices = pa.array([Decimal("1.5"), Decimal("2.5")], pa.decimal256(50, 2))
    wide = frame.to_arrow().set_column(2, "price", prices)
    pq.write_table(wide, tmp_path / "b.parquet")
    for source in (*tmp_path.iterdir(), wide):
        assert [x[1:] for x in rows(read(source))] == [("A", 1.5), ("B", 2.5)]
