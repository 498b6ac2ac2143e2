"""An invented sample of each vendor's layout, with the rows that must not become prices."""

# ruff: noqa: E501 (a sample's line stays whole)

import json
import re
from math import log

import numpy as np
import pytest

from ipca_stream import IpcaError, Settings, replay
from ipca_stream.kafka.wire.decoding import MessageDecoder
from ipca_stream.ticks.vendors import VENDORS
from tests.files.reading import at, read, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
T0 = at("2025-03-17T13:30")  # 09:30 in New York
PRICES = [50.0, 50.5, 50.25]
RETURNS = [log(50.5 / 50), log(50.25 / 50.5)]


def filled(line, m, p):
    """A line at 20 s past the minute `m`, or for the names that start with `b`, on the minute."""
    start = T0 + m * 60 * 10**9
    ns, percent = start + 20 * 10**9, 100 * (p / PRICES[m - 1] - 1)
    values = {
        "m": 30 + m, "d": 17 + m, "p": p, "lo": p - 0.05, "hi": p + 0.05, "ns": ns,
        "us": ns // 10**3, "ms": ns // 10**6, "s": ns // 10**9, "iso": f"2025-03-17T13:{30 + m}:20Z",
        "bns": start, "bms": start // 10**6, "bs": start // 10**9, "ems": start // 10**6 + 60_000,
        "ens": start + 60 * 10**9, "biso": f"2025-03-17T13:{30 + m}:00Z", "n": 10 * m,
        "cents": round(p * 1e4), "clo": round(p * 1e4) - 500, "chi": round(p * 1e4) + 500,
        "fixed": round(p * 1e9), "since": 34_200 + 60 * m, "utc": 48_600 + 60 * m, "r": percent / 100, "pct": percent,
    }  # fmt: skip
    for name, value in values.items():
        line = line.replace(f"<{name}>", str(value))
    return line


def sample(header, *lines):
    rows = [filled(line, m, p) for m, p in enumerate(PRICES) for line in lines]
    return "\n".join([header] * bool(header) + rows) + "\n"


OHLC = "1,99,1,<p>"
DBN = "ts_recv,ts_event,rtype,publisher_id,instrument_id,action,side,price,size"
TARDIS = "exchange,symbol,timestamp,local_timestamp"
FILES = {
    "taq-wrds": ("t.csv", "DATE,TIME_M,EX,SYM_ROOT,SYM_SUFFIX,TR_SCOND,SIZE,PRICE,TR_CORR",
        "20250317,9:<m>:20.1,N,AB,,@F I,5,<p>,00", "20250317,9:<m>:30,N,AB,,,5,60,08",
        "20250317,9:<m>:40,D,AB,,@  W,5,40,00"),
    "taq-wrds-quotes": ("t.csv", "DATE,TIME_M,EX,BID,ASK,SYM_ROOT,SYM_SUFFIX",
        "20250317,9:<m>:20,N,<lo>,<hi>,AB,"),
    "taq-wrds-nbbo": ("t.csv", "DATE,TIME_M,BID,ASK,BEST_BID,BEST_ASK,SYM_ROOT",
        "20250317,9:<m>:20,1,9,<lo>,<hi>,AB"),
    "taq-daily-nbbo": ("NBBO_20250317.txt", "Time|Symbol|Bid_Price|Offer_Price|Best_Bid_Price|Best_Offer_Price",
        "09<m>20000000000|AB|1|9|<lo>|<hi>"),
    "taq-daily-quotes": ("BBO_20250317.psv", "Time|Symbol|Bid_Price|Offer_Price|Quote_Condition|Participant_Timestamp",
        "09<m>20000000000|AB|<lo>|<hi>|R|093000000000000"),
    "taq-monthly-quotes": ("t.csv", "SYMBOL,DATE,TIME,BID,OFR,MODE", "AB,20250317,9:<m>:20,<lo>,<hi>,12"),
    "taq-daily": ("EQY_US_ALL_TRADE_20250317.txt",
        "Time|Exchange|Symbol|Sale Condition|Trade Volume|Trade Price|Trade Correction Indicator",
        "09<m>20000000000|N|AB| F  |5|<p>|00", "09<m>30000000000|N|AB| 4 B|5|60|00"),
    "taq-monthly": ("t.csv", "SYMBOL,DATE,TIME,PRICE,CORR,COND,EX,SIZE",
        "AB,20250317,9:<m>:20,<p>,1,E,N,5", "AB,20250317,9:<m>:30,60,12,,N,5"),
    "polygon-trades": ("t.csv", "ticker,conditions,correction,price,sip_timestamp,size",
        'AB,"12,37,41",0,<p>,<ns>,5', "AB,,8,60,<ns>,5", 'AB,"2,41",0,40,<ns>,5', "AB,53,,9,<ns>,5"),
    "polygon-quotes": ("t.csv", "ticker,ask_price,bid_price,participant_timestamp,sip_timestamp",
        "AB,<hi>,<lo>,0,<ns>"),
    "databento-trades": ("t.csv", f"{DBN},symbol", "<ns>,<ns>,160,2,7,T,B,<fixed>,5,AB",
        "<ns>,<ns>,160,2,7,A,B,1000000000,5,AB", "<ns>,<ns>,160,2,7,R,N,9223372036854775807,0,AB"),
    "databento-book": ("t.csv", f"{DBN},bid_px_00,ask_px_00,symbol",
        "<iso>,<iso>,1,2,7,A,B,40.0,5,<lo>,<hi>,AB"),
    "databento-bbo": ("t.csv", "ts_recv,ts_event,side,price,bid_px_00,ask_px_00,symbol",
        f"<ens>,{T0},B,40.0,<lo>,<hi>,AB"),
    "databento-bars": ("t.csv", "ts_event,rtype,open,high,low,close,volume,symbol",
        "<bns>,33,1,99,1,<fixed>,5,AB"),
    "tardis": ("t.csv", f"{TARDIS},id,side,price,amount", "deribit,AB,<us>,<us>,1,buy,<p>,5"),
    "tardis-snapshots": ("t.csv", f"{TARDIS},asks[0].price,bids[0].price,asks[1].price,bids[1].price",
        "deribit,AB,<us>,<us>,<hi>,<lo>,99,1"),
    "binance-bars": ("AB-1m-2025-03-17.csv", "", f"<bms>,{OHLC},5,<ems>,1,2,3,4,0"),
    "binance-trades": ("AB-trades-2025-03.csv", "", "7,<p>,2,9,<us>,True,True"),
    "binance-aggregates": ("AB-aggTrades-2025-03-17.csv", "", "7,<p>,2,8,9,<ms>,False,True"),
    "kraken-bars": ("AB_1.csv", "", f"<bs>,{OHLC},0.5,3"),
    "kraken-trades": ("Kraken_Trading_History/AB.csv", "", "<s>,<p>,0.5"),
    "alpaca-trades": ("t.csv", "symbol,timestamp,exchange,price,size,id,conditions,tape",
        "AB,<iso>,V,<p>,5,1,\"['@', 'I']\",C", "AB,<iso>,D,60,5,2,\"['@', 'Z']\",C"),
    "lean-bars": ("20250317_ab_minute_trade.csv", "", "<since>000,1,9,1,<cents>,5"),
    "lean-quote-bars": ("20250317_ab_minute_quote.csv", "", "<since>000,1,9,1,<clo>,5,1,9,1,<chi>,5"),
    "lean-trades": ("20250317_ab_Trade_Tick.csv", "", "<since>009.367,<cents>,5,D,1,0",
        "<since>010,9,5,D,1,1"),
    "lean-quotes": ("20250317_ab_Quote_Tick.csv", "", "<since>009,<clo>,5,0,0,D,1,0",
        "<since>010,0,0,<chi>,5,D,1,0"),
    "lean-history": ("equity/usa/hour/ab.csv", "", "20250317 09:<m>,1,9,1,<cents>,5"),
    "lean-quote-history": ("cash/hour/ab.csv", "", "20250317 09:<m>,1,9,1,<clo>,5,1,9,1,<chi>,5"),
    "lean-history-utc": ("crypto/kraken/hour/ab_trade.csv", "", f"20250317 13:<m>,{OHLC},5"),
    "lean-crypto-trades": ("20250317_ab_tick_trade.csv", "", "<utc>005,<p>,0.5"),
    "lean-forex-quotes": ("20250317_ab_tick_quote.csv", "", "<utc>005,<lo>,<hi>"),
    "lean-crypto-quotes": ("20250317_ab_tick_quote.csv", "", "<utc>005,<lo>,1,<hi>,1"),
    "metatrader-python": ("AB.csv", "time,bid,ask,last,volume,time_msc", "<s>,<lo>,<hi>,0,0,<ms>"),
    "lobster": ("AB_2025-03-17_34200000_57600000_message_1.csv", "", "<since>.5,4,7,5,<cents>,-1",
        "<since>.7,1,8,5,10000,1"),
    "metatrader-ticks": ("AB_202503171330_202503171332.csv",
        "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>",
        "2025.03.17\t13:<m>:01.000\t<lo>\t\t\t\t2", "2025.03.17\t13:<m>:02.000\t\t<hi>\t\t\t4"),
    "metatrader-bars": ("AB.csv", "<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<TICKVOL>,<VOL>",
        f"2025.03.17,13:<m>:00,{OHLC},5,0"),
    "histdata": ("DAT_ASCII_AB_M1_202503.csv", "", "20250317 08<m>00;1;99;1;<p>;0"),
    "histdata-mt": ("DAT_MT_AB_M1_202503.csv", "", f"2025.03.17,08:<m>,{OHLC},0"),
    "metatrader-4": ("ABCDEF1.csv", "", f"2025.03.17,13:<m>,{OHLC},5"),
}  # fmt: skip
DAILY_FILES = {
    "crsp-returns": ("t.csv", "PERMNO,date,TICKER,PRC,RET", "7,202503<d>,AB,-<p>,<r>",
        "8,202503<d>,AB,9,-66"),
    "crsp-ciz": ("t.csv", "PERMNO,DlyCalDt,Ticker,DlyPrc,DlyRet", "7,2025-03-<d>,AB,9,<r>"),
    "crsp-prices": ("t.csv", "PERMNO,date,PRC", "7,202503<d>,-<p>"),
    "french": ("t.csv", "  Average Value Weighted Returns -- Daily\n,AB,CD", "202503<d>, <pct>, -99.99"),
    "nse-bhavcopy": ("t.csv", "SYMBOL,SERIES,CLOSE,LAST,TIMESTAMP,", "AB,EQ,<p>,9,<d>-MAR-2025,",
        "AB,N1,1010,9,<d>-MAR-2025,"),
    "nse-full": ("t.csv", "SYMBOL, SERIES, DATE1, LAST_PRICE, CLOSE_PRICE",
        "AB, BE, <d>-Mar-2025, 9, <p>", "AB, BL, <d>-Mar-2025, 9, 60"),
    "nse-history": ("t.csv", "Symbol,Series,Date,Last Price,Close Price", "AB,EQ,<d>-Mar-2025,9,<p>"),
    "bse": ("BhavCopy_BSE_CM.csv", "TradDt,TckrSymb,SctySrs,ClsPric", "2025-03-<d>,AB,A,<p>"),
    "nse-udiff": ("t.csv", "TradDt,BizDt,TckrSymb,SctySrs,ClsPric,LastPric",
        "2025-03-<d>,2025-03-<d>,AB,EQ,<p>,9", "2025-03-<d>,2025-03-<d>,AB,W1,3,9"),
    "yfinance": ("AB.csv", "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits",
        f"2025-03-<d> 00:00:00+09:00,{OHLC},5,0.<m>,0"),
    "yfinance-unadjusted": ("AB.csv", "Date,Open,High,Low,Close,Adj Close,Volume",
        "2025-03-<d>,1,99,1,9,<p>,5"),
}  # fmt: skip


def trade(template, **more):
    return json.dumps(template | more)


COINBASE = {"product_id": "AB", "price": "<p>", "time": "<iso>"}
MESSAGES = {
    "polygon-stream": ['[{"ev":"T","sym":"AB","p":<p>,"t":<ms>,"c":[14,41]},'
        '{"ev":"T","sym":"AB","p":60,"t":<ms>,"c":[2]},{"ev":"status","message":"ok"}]'],
    "polygon-quote-stream": ['[{"ev":"Q","sym":"AB","bp":<lo>,"ap":<hi>,"t":<ms>}]'],
    "polygon-bar-stream": ['[{"ev":"AM","sym":"AB","c":<p>,"s":<bms>,"e":<ems>}]'],
    "databento-stream": ['{"hd":{"ts_event":"<ns>"},"action":"T","price":"<p>","symbol":"AB"}',
        '{"hd":{"ts_event":"<ns>"},"action":"C","price":"9","symbol":"AB"}'],
    "tardis-stream": ['{"type":"trade","symbol":"AB","price":<p>,"timestamp":"<iso>",'
        '"localTimestamp":"<iso>"}', '{"type":"liquidation","symbol":"AB","price":9,"timestamp":"<iso>"}'],
    "binance-stream": ['{"e":"trade","E":1,"s":"AB","t":7,"p":"<p>","T":<ms>}', '{"result":null}'],
    "binance-combined": ['{"stream":"ab@trade","data":{"e":"aggTrade","s":"AB","p":"<p>","T":<ms>}}'],
    "coinbase-exchange": [trade(COINBASE, type="match"), trade(COINBASE, type="open", price="9")],
    "coinbase-advanced": [
        json.dumps({"channel": "market_trades", "events": [{"type": "update", "trades": [
            COINBASE | {"trade_id": "<n>2"}, COINBASE | {"trade_id": "<n>1", "price": "9"}]}]}),
        '{"channel":"heartbeats","events":[{"heartbeat_counter":3}]}'],
    "kraken-stream": ['{"channel":"trade","data":[{"symbol":"AB","price":9,"timestamp":"<biso>"},'
        '{"symbol":"AB","price":<p>,"timestamp":"<iso>"}]}', '{"channel":"heartbeat"}'],
    "alpaca-stream": ['[{"T":"t","S":"AB","s":5,"p":<p>,"t":"<iso>","c":["@","I"]},'
        '{"T":"t","S":"AB","p":60,"t":"<iso>","c":["W"]},{"T":"x","S":"AB","p":9,"t":"<iso>"}]'],
    "alpaca-quote-stream": ['[{"T":"q","S":"AB","bp":<lo>,"ap":<hi>,"t":"<iso>"}]'],
    "alpaca-bar-stream": ['[{"T":"b","S":"AB","c":<p>,"v":5,"t":"<biso>"}]'],
}  # fmt: skip
JSON_FILES = {name: ("t.jsonl", "", *lines) for name, lines in MESSAGES.items()}


def test_every_entry_has_a_sample():
    elsewhere = {"excel", "binance-quote-stream", "tardis-book", "tardis-liquidations"}
    names = {re.sub("-utc|-india", "", x.name) for x in VENDORS}
    assert names - elsewhere == {x.removesuffix("-utc") for x in FILES | DAILY_FILES | MESSAGES}


@pytest.mark.parametrize("name", FILES | DAILY_FILES | JSON_FILES)
def test_a_vendors_file_gives_the_right_returns_without_flags(name, tmp_path):
    path, *lines = (FILES | DAILY_FILES | JSON_FILES)[name]
    write(tmp_path, {path: sample(*lines)})
    assert f"in the layout {name}," in read(tmp_path / path).notes[0]
    rows = replay(tmp_path / path)
    symbol = "7" if "crsp" in name else "ABCDEF" if name == "metatrader-4" else "AB"
    assert set(rows["symbol"]) == {symbol}
    np.testing.assert_allclose(rows["ret"][1:], RETURNS, atol=1e-12)
    first, step = (at("2025-03-18"), 86_400) if name in DAILY_FILES else (T0 + 60 * 10**9, 60)
    assert rows["ts"].dt.epoch("ns").to_list() == [first + n * step * 10**9 for n in range(3)]


@pytest.mark.parametrize("name", MESSAGES)
@pytest.mark.parametrize("in_one_message", [False, True])
def test_a_vendors_messages_give_the_same_prices(name, in_one_message):
    text = sample("", *MESSAGES[name]).encode()
    decoder = MessageDecoder(Settings(vendor=name))
    (batch,) = decoder.decode([text] if in_one_message else text.splitlines())
    ticks, kept = batch.ticks, np.flatnonzero(~batch.left_out)
    assert not batch.faults.keys() & set(kept)
    kept = kept if ticks.ids is None else kept[np.argsort(ticks.ids[kept])]
    minutes = (ticks.ts[kept] - T0) // (60 * 10**9)
    assert dict(zip(minutes, ticks.value[kept], strict=True)) == pytest.approx(
        dict(enumerate(PRICES))
    )
    assert {ticks.names[x] for x in ticks.symbol[kept]} == {"AB"}


def test_a_flag_overrides_its_part_of_an_entry(tmp_path):
    path = write(tmp_path, {"t.csv": sample(*FILES["polygon-trades"][1:])}) / "t.csv"

    def prices(**flags):
        return {x for ticks in read(path, **flags) for x in ticks.value} - set(PRICES)

    assert prices() == prices(where="size = 5") == set()
    assert prices(where="correction >= 0") == {60}
    assert prices(
        vendor="none", where="correction >= 0 OR conditions IS NOT NULL OR price > 0"
    ) == {60, 40, 9}


@pytest.mark.parametrize(
    ("name", "text", "flags", "cause"),
    [
        ("t.csv", f"{TARDIS},is_snapshot,side,price\nx,AB,<us>,<us>,false,bid,9", {}, "order book"),
        ("x_liquidations.csv", f"{TARDIS},side,price\nx,AB,<us>,<us>,buy,9", {}, "liquidations"),
        ("t.jsonl", '{"u":1,"s":"AB","b":"9","B":"1","a":"10","A":"1"}', {}, "have no stamps"),
        ("t.csv", "ts,symbol,price\n<s>,AB,9", {"vendor": "taq"}, "fit no layout of taq"),
        ("t.csv", "ts,symbol,price\n<s>,AB,9", {"vendor": "tack"}, "no vendor 'tack'"),
        ("t.csv", "<since>000,1,9,1,9,5", {"vendor": "lean-bars"}, "name must hold the date"),
    ],
)
def test_what_a_layout_cannot_give_is_refused(name, text, flags, cause, tmp_path):
    with pytest.raises(IpcaError, match=cause):
        read(write(tmp_path, {name: filled(text, 0, 9)}) / name, **flags)


def test_a_field_that_an_entry_tests_may_be_absent_from_json(tmp_path):
    text = sample("", '{"sip_timestamp":<ns>,"price":<p>}')
    np.testing.assert_allclose(replay(write(tmp_path, {"AB.jsonl": text}))["ret"][1:], RETURNS)


def test_a_topic_cannot_have_a_layout_of_files():
    with pytest.raises(IpcaError, match="is for files; messages may be polygon-stream"):
        MessageDecoder(Settings(vendor="crsp"))


def test_only_the_first_of_frenchs_tables_is_read_and_its_months_count_from_their_end(tmp_path):
    months = [f"2024{m:02},{m}.5,-1.25" for m in range(1, 7)]
    text = [
        "This file was created using a database.",
        "",
        ",Mkt-RF,SMB",
        *months,
        "",
        ",A,B",
        "2024,9,9",
    ]
    rows = replay(write(tmp_path, {"f.csv": "\r\n".join(text)})).filter(symbol="Mkt-RF")
    assert str(rows["date"][1]) == "2024-02-29"
    np.testing.assert_allclose(rows["ret"][1:], np.log1p(np.arange(2.5, 7) / 100))
