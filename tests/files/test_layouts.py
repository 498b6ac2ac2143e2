import gzip
import io
import lzma
import zipfile
from datetime import date, datetime, time
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ipca_stream.core.errors import InputError
from ipca_stream.ticks.batch import Kind
from tests.files.reading import at, read, rows, write

STAMPS = [at("2024-05-20T14:00"), at("2024-05-20T14:01")]
TICKS = [
    (STAMPS[0], "LOW", 230.5),
    (STAMPS[0], "NA", 1101.25),
    (STAMPS[1], "LOW", 231.0),
    (STAMPS[1], "NA", 1100.0),
]
FRAME = pl.DataFrame(TICKS, ["ts", "symbol", "price"], orient="row").with_columns(
    pl.col("ts").cast(pl.Datetime("ns", "UTC"))
)


def long(header, line, only=None):
    """Fields: the minute, the symbol, the price and epoch seconds."""
    ticks = [tick for tick in TICKS if only in (None, tick[1])]
    lines = [line.format(m=(t - STAMPS[0]) // 6e10, s=s, p=p, e=t // 10**9) for t, s, p in ticks]
    return "\n".join([header, *lines, ""]).replace("14:00.0", "14:00").replace("14:01.0", "14:01")


def wide(header, line):
    lines = [line.format(m=m, a=TICKS[2 * m][2], b=TICKS[2 * m + 1][2]) for m in (0, 1)]
    return "\n".join([header, *lines, ""])


def each(name, header, line):
    return {name.format(s): long(header, line, s) for s in ("LOW", "NA")}


PLAIN = long("ts,symbol,price", "{e},{s},{p}")
GERMAN_BARS = "Datum;Erster;Hoch;Tief;Schluss\n" + "".join(
    f"{day}.05.2024;{50 + day % 2};52;49;50,5\n" for day in range(1, 29)
)
LAYOUTS = {
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "tabs and capitals": PLAIN.upper().replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "a hint for Excel": "\ufeffsep=;\r\n" + PLAIN.replace(",", ";"),
    "titles and gaps": "Trades, May\n# made,2024-05-21\n\n" + PLAIN.replace("5\n", "5\n\n ,,\n"),
    "padded quotes": long('"ts", "symbol", "note", "price"', '"{e}", "{s}", "a, b", "{p}"'),
    "a line break in a note": long("ts,note,symbol,price", '{e},"one\ntwo",{s},{p}'),
    "a stray quote": long("ts,note,symbol,price", '{e},5" tall,{s},{p}'),
    "units": long("time,ticker,Price (USD)\n,,$", '{e},{s},"${p:,}"'),
    "pandas' index": long(",timestamp,symbol,close,volume", "7,{e}000,{s},{p},1716213600"),
    "Excel's text formulas": long("ts,symbol,price", '{e},"=""{s}""",{p}'),
    "quotes": long("ts,sym,bid,ask,last", "{e},{s},{p},{p},"),
    "date beside a stamp": long("date,exch_time,symbol,ltp", "2024-05-20,{e},{s},{p}"),
    "date and clock": long("timestamp,time,symbol,px", "2024-05-20,14:0{m},{s},{p}"),
    "HHMM": long("date,time,symbol,close", "20240520,140{m:.0f},{s},{p}"),
    "daily TAQ": long("Date|Time|Symbol|Trade Price", "20240520|140{m:.0f}00000000000|{s}|{p}"),
    "Kaggle": long("date,open,high,low,close,volume,Name", "2024-05-20 14:0{m},1,2,1,{p},9,{s}"),
    "MetaTrader": each(
        "{}_202405201400_202405201401.csv",
        "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<FLAGS>",
        "2024.05.20\t14:0{m:.0f}:00.000\t{p}\t{p}\t\t6",
    ),
    "Nasdaq": each("{}.csv", "Date,Close/Last,Volume", '05/20/2024 14:0{m},"${p:,}",5'),
    "a suffix on each file": each("{}_1min_2024.csv", "time,close,rsi,macd,sma", "{e},{p},1,2,3"),
    "a folder a symbol": each("{}/2024-05-20.csv", "time,price,side", "{e},{p},buy"),
    "hive folders": each("date=2024-05-20/symbol={}/0.csv", "time,price", "14:0{m},{p}"),
    "a file a day": {"all_20240520.csv": long("time,symbol,price", "14:0{m},{s},{p}")},
    "a stamp beside a clock": long("date,lag,sym,px", "2024-05-20 14:0{m},00:00:07,{s},{p}"),
    "CoinAPI": each(
        "{}.csv",
        "time_period_start,time_close,price_open,price_high,price_low,price_close",
        "{e},1716219999,1,2,1,{p}",
    ),
    "Bloomberg fields": each("{}.csv", "Dates,PX_OPEN,PX_HIGH,PX_LAST", "{e},1,2,{p}"),
    "wide": wide("date,LOW,NA,Remarks", "2024-05-20 14:0{m},{a},{b},checked"),
    "wide from pandas": wide(",LOW,NA", "2024-05-20 14:0{m}:00+00:00,{a},{b}"),
    "wide from R": wide('"LOW","NA"', '"2024-05-20 14:0{m}",{a},{b}'),
    "wide under names": wide(",Lowe's,Nano\nDate,LOW,NA", "2024-05-20 14:0{m},{a},{b}"),
    "quantmod": wide("Index,LOW.Low,LOW.Close,NA.Low,NA.Close", "2024-05-20 14:0{m},1,{a},1,{b}"),
    "Bloomberg": wide(",LOW,NA\nDates,PX_LAST,PX_LAST", "5/20/2024 14:0{m},{a},{b}"),
    "merged cells": wide(
        ",LOW,,NA,\nDate,Close,Volume,Close,Volume", "2024-05-20 14:0{m},{a},5,{b},5"
    ),
    "yfinance by ticker": wide(
        "Ticker,LOW,LOW,NA,NA\nPrice,Low,Close,Low,Close\nDate,,,,",
        "2024-05-20 14:0{m},1,{a},1,{b}",
    ),
    "JSON Lines": {"t.jsonl": long("", '{{"ts": {e}, "symbol": "{s}", "price": "{p}"}}')},
    "a JSON array": {"t.json": FRAME.write_json().replace("},", "},\n").replace("[", "[\n")},
    "gzip": {"t.csv.gz": gzip.compress(PLAIN.encode())},
    "xz": {"t.csv.xz": lzma.compress(PLAIN.encode())},
    "zstd": {"t.csv.zst": pa.compress(PLAIN.encode(), "zstd", asbytes=True)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_ticks_without_flags(layout, reader_of):
    reader = reader_of(LAYOUTS[layout])
    assert rows(reader) == TICKS
    assert reader.faults == (0, [])


@pytest.mark.parametrize(
    ("files", "remedy", "settled"),
    [
        (
            long("ts,symbol,close,adj close", "{e},{s},1,{p}"),
            "price=adj close",
            {"columns": "price=adj close"},
        ),
        (long("ts,symbol,price,ret", "{e},{s},{p},0.1"), "price=price", {"columns": "price=price"}),
        (long("ts,firm,price", "{e},{s},{p}"), "symbol=NAME", {"columns": "symbol=firm"}),
        (long("ts,symbol,kurs", "{e},{s},{p}"), "price=NAME", {"columns": "price=Kurs"}),
        (long("", "{e},{s},{p}"), "ts=1,symbol=2", {"columns": "ts=1,symbol=2,price=3"}),
        (
            long("a_time,b_time,sym,px", "{e},{e}9,{s},{p}").replace("9,", "000,"),
            "ts=a_time",
            {"columns": "ts=a_time"},
        ),
        (
            each("ES_2024/{}/ES.csv", "ts,price", "{e},{p}"),
            "symbol=@folder",
            {"columns": "symbol=@folder"},
        ),
        (PLAIN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (PLAIN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (
            long("ts,sym,px,by", "{e},{s},{p},Zoë").encode("cp1252"),
            "--encoding",
            {"encoding": "cp1252"},
        ),
        (
            {"t.jsonl": long("", '[{{"d": {{"T": {e}, "t": 1, "s": "{s}", "p": {p}}}}}]')},
            "--columns",
            {"columns": "ts=d.T,symbol=d.s,price=d.p"},
        ),
    ],
)
def test_an_unclear_file_names_the_flag_that_settles_it(files, remedy, settled, reader_of):
    with pytest.raises(InputError, match=remedy):
        reader_of(files)
    assert rows(reader_of(files, **settled)) == TICKS


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"LOW.csv": long("ts,price", "{e},{p}")}, "seems to hold several symbols"),
        (long("time,px,qty", "{e},{p},5"), "no symbol column among time, px, qty"),
        (long("ts,symbol,field,value", "{e},{s},{s},{p}"), "no price column"),
        (each("{}.csv", "t,o,h,l,c,v", "{e},1,2,1,{p},5"), "no price column"),
        (wide("date,HD,HD", "2024-05-2{m},{a},{b}"), 'two columns are named "HD"'),
        ("symbol,2024-05-20,2024-05-21\nLOW,1,2\nNA,3,4\n", "no time column|no header"),
        (PLAIN + '1716213720,"LOW,5\n' + PLAIN, "line 6: a quote is not closed"),
        (long("ts,gvkey,kurs", "{e},{p},{p}"), "do not look like symbols"),
        (GERMAN_BARS, "no price column among Datum, Erster, Hoch, Tief, Schluss"),
        (
            {
                "close.csv": wide("date,GE,HD", "2024-05-2{m},{a},{b}"),
                "volume.csv": wide("date,GE,HD", "2024-05-2{m},500,700"),
            },
            'close.csv and volume.csv cover the same time, and both seem to hold "GE"',
        ),
        ("", "no ticks"),
        ("ts,symbol,price\n", "no ticks"),
        ({"t.xlsx": b"PK\3\4..."}, "save the sheet as CSV"),
        ({"t.parquet": b"PAR1 and no more"}, "t.parquet: cannot be read"),
        ({"t.csv.gz": gzip.compress(PLAIN.encode())[:-12]}, "t.csv.gz: cannot be read"),
        ({"t.json": '[\n{"ts": 1},\n{"ts"'}, "t.json: .*truncated"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(files, cause, reader_of):
    with pytest.raises(InputError, match=cause):
        reader_of(files)


def test_input_with_too_many_symbols_is_refused(reader_of, monkeypatch):
    monkeypatch.setattr("ipca_stream.files.gathering.MOST_SYMBOLS", 1)
    with pytest.raises(InputError, match="over 1 different symbols, such as LOW, NA"):
        reader_of(PLAIN)


def test_the_notes_say_what_was_read_as_what(reader_of):
    assert reader_of(LAYOUTS["Nasdaq"]).notes == [
        'Read LOW.csv and 1 more: time from "Date", symbol from the file\'s name (LOW, NA), '
        'price from "Close/Last", dates with the month first, '
        "times in UTC (--timezone changes that)."
    ]


def test_symbols_that_differ_only_in_case_stay_apart_with_a_note(reader_of):
    reader = reader_of(PLAIN.replace("NA", "low"))
    assert {symbol for _, symbol, _ in rows(reader)} == {"LOW", "low"}
    assert '"LOW" and "low"' in reader.notes[-1]


def test_tickers_that_spell_field_names_are_still_tickers(reader_of):
    symbols = ["PX", "BID", "TS", "SYM", "LOW", "7203", "AA", "BB", "CC", "DD", "EE"]
    reader = reader_of(f"date,{','.join(symbols)}\n2024-05-20{',5.5' * 11}\n")
    assert [symbol for _, symbol, _ in rows(reader)] == symbols


def test_a_wide_tables_gaps_are_no_ticks_but_its_mistakes_are(reader_of):
    reader = reader_of("date,A,B,C\n2024-05-20,1,,#N/A\n2024-05-21,oops,2,3\n2024-05-22,4,5,6\n")
    assert [value for *_, value in rows(reader)] == [1, None, 2, 3, 4, 5, 6]
    assert reader.faults == (1, ['ticks.csv line 3: "oops" in column "A" is not a price'])


def test_a_wide_table_of_small_signed_numbers_holds_returns(reader_of):
    text = "date,A,B\n2024-05-20,,\n2024-05-21,0.01,-0.02\n2024-05-22,(1.5%),0\n"
    (ticks,) = reader = reader_of(text)
    assert (ticks.kind, ticks.value.tolist()) == (Kind.RETURN, [0.01, -0.02, -0.015, 0])
    assert "a log return for each symbol" in reader.notes[0]
    with pytest.raises(InputError, match="neither prices nor returns"):
        reader_of("date,A,B\n2024-05-21,1.2,-2.5\n")


PANDAS = FRAME.to_pandas()
TABLE = PANDAS.pivot(index="ts", columns="symbol", values="price")
FRAMES = {
    "polars": FRAME,
    "lazy": FRAME.lazy(),
    "enums and decimals": FRAME.cast({"symbol": pl.Enum(["NA", "LOW"]), "price": pl.Decimal(9, 2)}),
    "naive and float32": FRAME.cast({"ts": pl.Datetime("ms"), "price": pl.Float32}),
    "epochs": FRAME.with_columns(pl.col("ts").dt.epoch("us")),
    "dates and times": FRAME.with_columns(
        date=pl.col("ts").dt.date(), time=pl.col("ts").dt.time()
    ).drop("ts"),
    "pandas": PANDAS.astype({"symbol": "category"}),
    "another zone": PANDAS.assign(ts=PANDAS["ts"].dt.tz_convert("+05:30")),
    "a pandas index": PANDAS.set_index(["ts", "symbol"])["price"],
    "pandas wide": TABLE.rename_axis(None).astype({"LOW": "float32"}),
    "two levels": pd.concat({"Close": TABLE, "Volume": TABLE * 9}, axis=1),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frames_and_their_parquet_files_give_the_same_ticks(name, tmp_path):
    frame, path = FRAMES[name], tmp_path / "t.parquet"
    assert rows(read(frame)) == TICKS
    if isinstance(frame, pd.DataFrame | pd.Series):
        pd.DataFrame(frame).to_parquet(path)
    else:
        frame.lazy().sink_parquet(path)
    assert rows(read(path)) == TICKS


def test_arrow_files_streams_and_archives_are_read(tmp_path):
    FRAME.write_ipc(tmp_path / "t.feather", compression="lz4")
    FRAME.write_ipc_stream(tmp_path / "t.arrows")
    FRAME.write_parquet(parquet := io.BytesIO())
    write(tmp_path, {"t.parquet.gz": gzip.compress(parquet.getvalue())})
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name, text in {**LAYOUTS["Nasdaq"], "README.txt": "hello"}.items():
            archive.writestr(name, text)
    assert [rows(read(path)) for path in tmp_path.iterdir()] == [TICKS] * 4


def test_folders_and_globs_take_each_data_file_once(tmp_path):
    junk = {"_SUCCESS": "", ".t.csv": "x", "notes.md": "x", "README.txt": "x", "gone.csv": ""}
    folder = write(tmp_path / "day [1]", LAYOUTS["a folder a symbol"] | junk)
    assert rows(read([folder, folder / "LOW" / "2024-05-20.csv"])) == TICKS
    assert rows(read(f"{tmp_path}/**/2024-*.csv")) == TICKS
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "*.parquet")


def test_odd_types_and_nulls_are_bad_ticks_with_a_place(tmp_path):
    table = {
        "date": [date(2024, 5, 20), date(9999, 1, 1), None, date(2024, 5, 20)],
        "time": [time(14)] * 4,
        "permno": [10001.0, 10001.0, 10001.0, None],
        "prc": [Decimal("1.5")] * 4,
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    reader = read(tmp_path / "t.parquet")
    assert rows(reader) == [(None, "10001", 1.5)] * 2 + [
        (STAMPS[0], x, 1.5) for x in ("10001", None)
    ]
    assert reader.faults[1][-1].endswith('row 4: an empty cell in column "permno" is not a symbol')
    far = pl.DataFrame({"ts": [datetime(9999, 1, 1)], "symbol": ["A"], "price": [1]})
    assert (
        rows(read(far))
        == rows(read(far.cast({"ts": pl.Datetime("us", "UTC")})))
        == [(None, "A", 1)]
    )
