"""What each vendor's rows mean. Files and Kafka share this table.

An entry supplies settings that the user left out. A file gets the first entry that it matches,
and a topic the one that `--vendor` names. Each follows its vendor's own documentation.
"""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches

from ipca_stream.core.durations import SECOND
from ipca_stream.core.errors import SettingsError
from ipca_stream.settings import Settings
from ipca_stream.ticks.fields import RECORD_TIME, VALUE_FIELDS, Names


@dataclass(frozen=True)
class Vendor:
    name: str  # the vendor's, and after a hyphen the layout's
    # How a file is known. All that are given must fit.
    has: str = ""  # columns, separated by spaces
    header: str = ""  # or, for a file without one, the names that its columns get
    path: str = ""  # a pattern, whose group `symbol` may hold the symbol
    stamp: str = ""  # a pattern for its first cell
    title: str = ""  # a pattern in the lines above the header
    is_message: bool = False  # it is JSON, as on Kafka
    # What it means.
    columns: str = ""  # as the setting
    where: Names = ()  # one condition for each field; a table may lack some
    timezone: str | None = None
    stamps: str = "auto"
    returns: str = "log"  # or simple, or percent
    unit: float = 1  # of prices that have no decimal point
    missing: tuple[float, ...] = ()  # codes for no value
    signed_prices: bool = False  # a minus sign marks the middle of a quote
    since_midnight: int = 0  # the unit of its times of day, if they are counts
    day_counts: bool = False  # its stamps are a spreadsheet's
    blank_side_stands: bool = False  # a quote repeats only the side that has changed
    adjusted: bool = False  # its prices allow for the splits and dividends beside them
    one_table: bool = False  # other tables follow an empty line
    labels: Names | None = ()  # columns that may tell instruments apart; None for any
    refusal: str = ""  # why it holds no prices


UNKNOWN = Vendor("none", blank_side_stands=True, labels=None)

_NEW_YORK = "America/New_York"
# US prints that by the tapes' rules set no last price, since they are late or were priced some
# other way: by an average, a derivative or a special settlement. Odd lots and trades out of hours
# are at the market, and stay.
_TAPE_LETTERS = "COALESCE({}, '') !~ '[BCGHMNPQRUVWZ479]'"
_POLYGON_CODES = "COALESCE({}, '') !~ '\\b(2|5|7|1[0356]|2[0129]|3[238]|5[23])\\b'"
# 0 is an ordinary trade and 1 a corrected one. The rest were cancelled, or are notices of that.
_STANDING = "COALESCE({}, 0) <= 1"
_SHARES = "{} IN ('EQ', 'BE', 'BZ', 'SM', 'ST', 'SZ', 'RR', 'IV')"  # not bonds or block deals
_TAQ = Vendor("", timezone=_NEW_YORK)
_DATABENTO = Vendor("", unit=1e-9, missing=(2.0**63,), labels=("publisher_id", "instrument_id"))
_LEAN = Vendor("", timezone=_NEW_YORK, unit=1e-4, since_midnight=SECOND // 1000)
_LEAN_DAY = r"/\d{8}_(?P<symbol>[^/_]+)_(?:second_|minute_|tick_)?%s(?:_tick)?\.csv$"
_LEAN_HISTORY = r"/(?:daily|hour)/(?:[^/]+/)?(?P<symbol>[^/_]+)(?:_trade|_quote)?\.csv$"
_LEAN_UTC = r"/(?:crypto\w*|forex|cfd|future)/[^/]+(?=/(?:second|minute|hour|daily)/).*"
_LEAN_INDIA = r"/equity/india(?=/).*"
_LEAN_STAMP = r"\d{8} \d\d:\d\d$"
_LEAN_QUOTES = "time bidopen bidhigh bidlow bid bidsize askopen askhigh asklow ask asksize"
_BARS = "open high low close volume"
_BINANCE = r"/(?P<symbol>[^/-]+)-%s-\d{4}-\d\d(?:-\d\d)?\.csv$"
_HISTDATA = r"/dat_[a-z]+_(?P<symbol>[a-z]+)_m1_\d+\.csv$"
_JSON = Vendor("", is_message=True)

# fmt: off
_LEAN_STOCKS = (
    replace(_LEAN, name="lean-bars", header=f"time {_BARS}", path=_LEAN_DAY % "trade"),
    replace(_LEAN, name="lean-quote-bars", header=_LEAN_QUOTES, path=_LEAN_DAY % "quote"),
    replace(_LEAN, name="lean-history", header=f"time {_BARS}", path=_LEAN_HISTORY,
            stamp=_LEAN_STAMP, since_midnight=0),
    replace(_LEAN, name="lean-quote-history", header=_LEAN_QUOTES, path=_LEAN_HISTORY,
            stamp=_LEAN_STAMP, since_midnight=0),
)
VENDORS = (
    replace(_TAQ, name="taq-wrds", has="time_m sym_root price",
            where=(_STANDING.format("tr_corr"), _TAPE_LETTERS.format("tr_scond"))),
    replace(_TAQ, name="taq-wrds-nbbo", has="time_m sym_root best_bid best_ask",
            columns="bid=best_bid,ask=best_ask"),
    replace(_TAQ, name="taq-daily-nbbo", has="time symbol best_bid_price best_offer_price",
            columns="bid=best_bid_price,ask=best_offer_price"),
    replace(_TAQ, name="taq-daily-quotes", has="time symbol offer_price quote_condition",
            labels=("exchange",)),
    replace(_TAQ, name="taq-monthly-quotes", has="symbol date time ofr mode", labels=("ex",)),
    replace(_TAQ, name="taq-wrds-quotes", has="time_m sym_root", labels=("ex",)),
    replace(_TAQ, name="taq-daily", has="time symbol sale_condition trade_price",
            columns="price=trade_price",
            where=(_STANDING.format("trade_correction_indicator"),
                   _TAPE_LETTERS.format("sale_condition"))),
    replace(_TAQ, name="taq-monthly", has="symbol date time price corr cond",
            where=(_STANDING.format("corr"), _TAPE_LETTERS.format("cond"))),

    replace(_JSON, name="polygon-stream", has="ev sym p t", columns="ts=t,symbol=sym,price=p",
            where=("ev = 'T'", _POLYGON_CODES.format("c"))),
    replace(_JSON, name="polygon-quote-stream", has="ev sym bp ap t", where=("ev = 'Q'",),
            columns="ts=t,symbol=sym,bid=bp,ask=ap"),
    replace(_JSON, name="polygon-bar-stream", has="ev sym c e", where=("ev IN ('A', 'AM')",),
            columns="ts=e,symbol=sym,price=c", stamps="end"),
    Vendor("polygon-trades", "sip_timestamp price", columns="ts=sip_timestamp",
           where=(_STANDING.format("correction"), _POLYGON_CODES.format("conditions"))),
    Vendor("polygon-quotes", "sip_timestamp bid_price ask_price", columns="ts=sip_timestamp"),

    # In a book of price levels, `price` is that of the order that changed it.
    replace(_DATABENTO, name="databento-book", has="ts_event action bid_px_00 ask_px_00",
            columns="ts=ts_event,bid=bid_px_00,ask=ask_px_00"),
    # Here `ts_event` is the last trade's, and `ts_recv` ends the interval.
    replace(_DATABENTO, name="databento-bbo", has="ts_recv ts_event bid_px_00 ask_px_00",
            columns="ts=ts_recv,bid=bid_px_00,ask=ask_px_00", stamps="end"),
    replace(_DATABENTO, name="databento-trades", has="ts_event action price",
            where=("action = 'T'",)),
    replace(_DATABENTO, name="databento-bars", has=f"ts_event {_BARS}", stamps="start"),
    replace(_DATABENTO, name="databento-stream", has="hd.ts_event action price symbol",
            is_message=True, columns="ts=hd.ts_event", where=("action = 'T'",), unit=1),

    replace(_JSON, name="tardis-stream", has="type localTimestamp price", columns="ts=timestamp",
            where=("type = 'trade'",), labels=("exchange",)),
    Vendor("tardis-book", "local_timestamp is_snapshot side price",
           refusal="changes to an order book; use its trades, quotes or book snapshots"),
    Vendor("tardis-liquidations", "local_timestamp side price", path="liquidations[^/]*$",
           refusal="liquidations; use its trades or quotes"),
    Vendor("tardis-snapshots", "local_timestamp asks[0].price bids[0].price", labels=("exchange",),
           columns="ts=timestamp,bid=bids[0].price,ask=asks[0].price"),
    Vendor("tardis", "exchange symbol timestamp local_timestamp", labels=("exchange",)),

    replace(_JSON, name="binance-stream", has="e s p T", columns="ts=T,symbol=s,price=p",
            where=("e IN ('trade', 'aggTrade')",)),
    replace(_JSON, name="binance-combined", has="stream data.e data.s data.p data.T",
            columns="ts=data.T,symbol=data.s,price=data.p",
            where=("data.e IN ('trade', 'aggTrade')",)),
    replace(_JSON, name="binance-quote-stream", has="u s b a B A", where=("B IS NOT NULL",),
            columns=f"ts={RECORD_TIME},symbol=s,bid=b,ask=a"),
    Vendor("binance-bars", header=f"open_time {_BARS} close_time - - - - -",
           path=_BINANCE % r"\d+(?:[smhdw]|mo)", columns="ts=open_time"),
    Vendor("binance-trades", header="id price qty - time -", path=_BINANCE % "trades"),
    Vendor("binance-aggregates", header="id price qty - - time -", path=_BINANCE % "aggTrades"),

    replace(_JSON, name="coinbase-exchange", has="type product_id price time",
            columns="ts=time,symbol=product_id", where=("type IN ('match', 'ticker')",)),
    # Its trades come newest first, so their ids must order them.
    replace(_JSON, name="coinbase-advanced", has="channel events.trades.price",
            columns="ts=events.trades.time,symbol=events.trades.product_id,"
                    "price=events.trades.price,id=events.trades.trade_id",
            where=("channel = 'market_trades'",)),

    replace(_JSON, name="kraken-stream", has="channel data.symbol data.price",
            columns="ts=data.timestamp,symbol=data.symbol,price=data.price",
            where=("channel = 'trade'",)),
    Vendor("kraken-bars", header=f"time {_BARS} trades",
           path=r"/(?P<symbol>[A-Z0-9]+)_(?:1|5|15|30|60|240|720|1440)\.csv$"),
    Vendor("kraken-trades", header="time price qty", path=r"kraken.*/(?P<symbol>\w+)\.csv$"),

    replace(_JSON, name="alpaca-stream", has="T S p t", columns="ts=t,symbol=S,price=p",
            where=("T = 't'", _TAPE_LETTERS.format("c"))),
    replace(_JSON, name="alpaca-quote-stream", has="T S bp ap t", where=("T = 'q'",),
            columns="ts=t,symbol=S,bid=bp,ask=ap"),
    replace(_JSON, name="alpaca-bar-stream", has="T S c v t", where=("T = 'b'",),
            columns="ts=t,symbol=S,price=c"),
    Vendor("alpaca-trades", "timestamp price conditions tape",
           where=(_TAPE_LETTERS.format("conditions"),)),

    # Returns allow for splits and dividends, and their codes for no value all lie below −1.
    # Share classes have one ticker, and tickers change hands.
    Vendor("crsp-returns", "permno ret", columns="symbol=permno,return=ret", returns="simple",
           signed_prices=True),
    Vendor("crsp-ciz", "permno dlycaldt dlyret", columns="symbol=permno,return=dlyret",
           returns="simple"),
    Vendor("crsp-prices", "permno prc", columns="symbol=permno", signed_prices=True),

    Vendor("french", title=r"weighted returns|this file was created (by|using)|\bmkt-rf\b",
           columns="ts=1,return=*", returns="percent", missing=(-99.99, -999), one_table=True),

    Vendor("bse", "traddt tckrsymb clspric", path="bhavcopy_bse[^/]*$",
           columns="ts=traddt,symbol=tckrsymb,price=clspric"),
    Vendor("nse-udiff", "traddt tckrsymb sctysrs clspric", where=(_SHARES.format("sctysrs"),),
           columns="ts=traddt,symbol=tckrsymb,price=clspric"),
    Vendor("nse-full", "symbol series date1 close_price", where=(_SHARES.format("series"),),
           columns="ts=date1,price=close_price"),
    Vendor("nse-history", "symbol series close_price", where=(_SHARES.format("series"),),
           columns="price=close_price"),
    Vendor("nse-bhavcopy", "symbol series close", where=(_SHARES.format("series"),),
           columns="price=close"),

    # `Close` allows for splits, and without an `Adj Close` beside it for dividends too.
    replace(UNKNOWN, name="yfinance-unadjusted", has=f"{_BARS} adj_close",
            columns="price=adj_close"),
    replace(UNKNOWN, name="yfinance", has="close dividends stock_splits", adjusted=True),

    *(replace(x, name=f"{x.name}-utc", path=_LEAN_UTC + x.path, timezone="UTC", unit=1)
      for x in _LEAN_STOCKS),
    *(replace(x, name=f"{x.name}-india", path=_LEAN_INDIA + x.path, timezone="Asia/Kolkata")
      for x in _LEAN_STOCKS),
    *(replace(_LEAN, name=f"lean-{name}", header=header, path=_LEAN_DAY % kind,
              timezone="UTC", unit=1)
      for name, header, kind in (("crypto-trades", "time price qty", "trade"),
                                 ("forex-quotes", "time bid ask", "quote"),
                                 ("crypto-quotes", "time bid - ask -", "quote"))),
    replace(_LEAN, name="lean-trades", header="time price size exchange conditions suspicious",
            path=r"/\d{8}_(?P<symbol>[^/_]+)_trade_tick\.csv$", where=("suspicious = 0",)),
    replace(_LEAN, name="lean-quotes", header="time bid - ask - exchange conditions suspicious",
            path=r"/\d{8}_(?P<symbol>[^/_]+)_quote_tick\.csv$", where=("suspicious = 0",),
            missing=(0,), blank_side_stands=True),
    *_LEAN_STOCKS,
    # Types 4 and 5 are executions, of visible and of hidden orders.
    Vendor("lobster", header="time type id size price side", timezone=_NEW_YORK, unit=1e-4,
           path=r"/(?P<symbol>[^/_]+)_[\d-]{10}_\d+_\d+_message_\d+\.csv$",
           since_midnight=SECOND, where=("type IN (4, 5)",)),

    Vendor("metatrader-ticks", "date time bid ask last flags", columns="bid=bid,ask=ask",
           blank_side_stands=True),
    Vendor("metatrader-python", "time_msc bid ask last", columns="ts=time_msc,bid=bid,ask=ask"),
    Vendor("metatrader-bars", "date close tickvol", columns="volume=tickvol"),
    Vendor("metatrader-4", header=f"date time {_BARS}", path=r"/(?P<symbol>[A-Z]{6})\d+\.csv$"),
    # New York's winter time, all year.
    Vendor("histdata-mt", header=f"date time {_BARS}", path=_HISTDATA, timezone="Etc/GMT+5"),
    Vendor("histdata", header=f"time {_BARS}", path=_HISTDATA, timezone="Etc/GMT+5"),

    replace(UNKNOWN, name="excel", day_counts=True),
)
# fmt: on


def vendors_named(name: str) -> list[Vendor]:
    """The entry of this name, or else all the layouts of this vendor."""
    name = name.strip().lower()
    found = [x for x in (UNKNOWN, *VENDORS) if f"{x.name}-".startswith(f"{name}-")]
    if not found:
        names = sorted({x.name.partition("-")[0] for x in VENDORS})
        close = get_close_matches(name, [x.name for x in VENDORS], 3) or names
        raise SettingsError(f"there is no vendor {name!r}; try none, {', '.join(close)}")
    return found


def message_vendor(settings: Settings) -> Vendor:
    """The layout of a topic's messages. Of a vendor's several, the first is its trades."""
    found = vendors_named(settings.vendor or UNKNOWN.name)
    if vendor := next((x for x in found if x.is_message or x is UNKNOWN), None):
        return vendor
    known = ", ".join(x.name for x in VENDORS if x.is_message)
    raise SettingsError(f"vendor {settings.vendor} is for files; messages may be {known}")


def with_vendor(settings: Settings, vendor: Vendor) -> Settings:
    """The user's settings, with the vendor's where they say nothing."""
    own = dict(re.findall(r"(\w+)=([^,]+)", vendor.columns))
    values = {role for roles in VALUE_FIELDS.values() for role in roles}
    if values & settings.columns.keys():
        own = {role: name for role, name in own.items() if role not in values}
    supplied = {
        "columns": own | settings.columns,
        "timezone": settings.timezone or vendor.timezone,
        "stamps": vendor.stamps if settings.stamps == "auto" else settings.stamps,
        "percent": settings.percent or vendor.returns == "percent",
    }
    return settings.updated({k: x for k, x in supplied.items() if x != getattr(settings, k)})
