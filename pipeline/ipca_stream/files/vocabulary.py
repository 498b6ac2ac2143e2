"""The names that vendors give their columns. Where order matters, the best comes first."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# The exchange's own stamp is preferred to the time at which the vendor saw the tick.
TIME = _words(
    "ts timestamp datetime tsevent siptimestamp participanttimestamp tradetime transacttime "
    "transactiontime eventtime exchangetime timeexchange time timem windowstart opentime "
    "gmttime localtime utctime timeperiodstart tsrecv epoch unix unixtime"
)
# A bar that has one of these as its stamp is stamped at its end.
ENDS = _words(
    "end barend endtime timeend endts tsend periodend timeperiodend windowend intervalend "
    "closetime timeclose closets barclosetime barendtime"
)
DATE = _words("date tradedate tradingdate datadate dlycaldt caldt pricedate day dt dates datum")
CLOCK = ("time", "timem", *TIME, "minute", "timeofday", "msofday", "timebarstart")
SYMBOL = _words(
    "symbol ticker sym symroot tickersymbol tradingsymbol rawsymbol tic ric instrument security "
    "pair productid stock asset symbolid tscode code permno isin cusip sedol figi instrumentid "
    "securityid secid name"
)
SUFFIX = "symsuffix"
PRICE = _words(
    "price last lastprice tradeprice lasttradeprice lasttradedprice ltp px lastpx pxlast prc "
    "dlyprc prccd close closeprice closingprice closelast adjclose adjustedclose closeadj "
    "adjprice priceclose"
)
RETURN = _words("return returns ret logreturn logreturns logret dlyret")
BID = _words("bid bidprice bidpx bestbid bestbidprice bidpx00 bidclose closebid")
ASK = _words(
    "ask askprice askpx bestask bestaskprice askpx00 askclose closeask offer ofr offerprice"
)
# What a file may hold beside its prices.
BESIDE_WORDS = {
    "volume": _words("volume vol tickvolume pxvolume tottrdqty ttltrdqnty ttltradgvol totalvolume"),
    "split": _words("split splits splitratio splitfactor splitcoefficient stocksplits"),
    "dividend": _words("dividend dividends divcash exdividend dividendamount cashdividend"),
}
LESSER_PRICE = _words("mid midprice settle settlement nav value")  # only if nothing else is there
AMOUNTS = _words(
    "open high low openprice highprice lowprice adjopen adjhigh adjlow adjusted volume vol "
    "adjvolume size qty quantity amount vwap turnover trades count openint oi dividends "
    "stocksplits capitalgains bidsize asksize id tradeid change"
)
VENUE = _words("exchange ex venue market")
OTHER = (
    AMOUNTS
    + VENUE
    + _words(
        "side action type currency cond condition conditions trscond salecondition flags "
        "isbuyermaker isbestmatch per"
    )
)
FIELDS = frozenset(PRICE + RETURN + BID + ASK + LESSER_PRICE + OTHER)
KNOWN = FIELDS | {*CLOCK, *DATE, *SYMBOL, SUFFIX, *chain(*BESIDE_WORDS.values())}


@lru_cache(maxsize=1 << 15)
def key(name: str) -> str:
    """A column's name without case, punctuation or a unit in brackets."""
    plain = unicodedata.normalize("NFKC", name).lower()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[ _](?:usd|eur|gbp|utc|[mun]s)\s*$|[\W_]", "", plain)


def is_unnamed(name: str) -> bool:
    """True of the names that stand in for an empty header cell or a frame's index."""
    return bool(re.fullmatch(r"column \d+|Unnamed: \d+|__index_level_\d+__|index|level_\d", name))


def without_count(name: str) -> str:
    """pandas tells columns of one name apart as `Close`, `Close.1` and so on."""
    return re.sub(r"(?<=[a-zA-Z])\.\d+$", "", name)


def field_and_symbol(name: str) -> tuple[str, str] | None:
    """The parts of a name like `AAPL.Close`, `close_AAPL` or `('Close', 'AAPL')`."""
    name = without_count(name)
    if pair := re.fullmatch(r"\('(.*)', '(.*)'\)", name):
        splits = [(pair[1], pair[2])]
    else:
        splits = [(name[: x.start()], name[x.end() :]) for x in re.finditer(r"[._ |]", name)]
    either_way = splits + [(right, left) for left, right in splits]
    found = [(field, symbol) for field, symbol in either_way if symbol and key(field) in FIELDS]
    found = [x for x in found if x[1].isupper() or key(x[1]) not in FIELDS]  # not `price_open`
    # Of `Close|LOW`, the field is the half that is not written like a ticker.
    return max(found, key=lambda x: (not x[0].isupper(), len(x[0])), default=None)
