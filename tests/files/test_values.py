import pytest

from ipca_stream.core.errors import InputError
from ipca_stream.files.formats import text as text_blocks
from tests.files.reading import at, rows

NEW_YORK = {"timezone": "America/New_York"}


def stamped(*stamps, column="ts"):
    return f"{column};symbol;price\n" + "".join(f"{stamp};A;1\n" for stamp in stamps)


def priced(*prices):
    return "ts;symbol;price\n" + "".join(f"2024-05-20;A;{price}\n" for price in prices)


def stamps(reader):
    return [ts for ts, *_ in rows(reader)]


SPELLINGS = [
    "2024-05-20T14:07:00Z", "2024-05-20 19:37:00+05:30", "2024-05-20T10:07:00.000-0400",
    "2024-05-20 09:07:00-05", "2024-05-20 14:07", "2024/5/20 14:07:00", "2024-05-20 14:07:00 UTC",
    "2024.05.20D14:07:00.000000000", "20.05.2024 16:07:00.000 GMT+0200", "20.5.24 14:07",
    "5/20/2024 2:07 PM", "05-20-24 14:07:00", "20 May 2024 14:07", "20-MAY-24 14:07:00,000",
    "May 20, 2024 2:07:00 pm", "20MAY2024:14:07:00", "Mon, 20 May 2024 14:07:00 GMT",
    "20240520 140700000", "20240520T140700Z", "20240520-14:07:00.00", "202405201407",
    "20240520 10:07:00 US/Eastern", "20240520140700", "1716214020", "1716214020.000",
    "1716214020000", "1716214020000000000", "1.71621402E+12", " 2024-05-20 14:07:00 ",
]  # fmt: skip


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_of_a_time_gives_the_same_instant(spelling, reader_of):
    assert stamps(reader_of(stamped(spelling))) == [at("2024-05-20T14:07")]


def test_spellings_may_be_mixed_in_one_file(reader_of):
    assert stamps(reader_of(stamped(*SPELLINGS))) == [at("2024-05-20T14:07")] * len(SPELLINGS)


@pytest.mark.parametrize("spelling", ["2024-05-20", "20240520", "45432", "20-May-2024", "5/20/24"])
def test_a_date_is_midnight_in_the_given_zone(spelling, reader_of):
    reader = reader_of(stamped(spelling, column="date"), **NEW_YORK)
    assert stamps(reader) == [at("2024-05-20T04:00")]


def test_a_day_whose_midnight_was_skipped_still_counts(reader_of):
    reader = reader_of(stamped("2017-10-15"), timezone="America/Sao_Paulo")
    assert stamps(reader) == [at("2017-10-15T03:00")]


@pytest.mark.parametrize("form", ["2024-05-20T14:07:00.{}Z", "5/20/2024 14:07:00.{}"])
def test_fractions_are_kept_to_the_nanosecond(form, reader_of):
    reader = reader_of(stamped(*map(form.format, ["123", "123456789", "5", "9876543"])))
    fractions = [ts - at("2024-05-20T14:07") for ts in stamps(reader)]
    assert fractions == [123000000, 123456789, 500000000, 987654300]


@pytest.mark.parametrize("bad", ["9999-12-31", "0001-01-01", "2024-02-30", "soon", "", "0", "7:00"])
def test_a_bad_stamp_is_located_and_never_wraps_around(bad, reader_of):
    reader = reader_of(stamped(bad, "2024-05-20", bad))
    assert stamps(reader) == [None, None, at("2024-05-20")]
    assert [fault.split(":")[0] for fault in reader.faults[1]] == [
        f"ticks.csv line {n}" for n in (2, 4)
    ]


def test_a_date_that_reads_both_ways_needs_a_flag(reader_of):
    text = stamped("03/03/2025", "03/04/2025")
    with pytest.raises(InputError, match=r'line 3: "03/04/2025" .* --date-order'):
        reader_of(text)
    assert stamps(reader_of(text, date_order="dmy"))[1] == at("2025-04-03")
    assert stamps(reader_of(text, date_order="mdy"))[1] == at("2025-03-04")


def test_a_much_later_date_or_another_file_settles_the_order(reader_of, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK", 30)
    early, telling = ["03/04/2025"] * 9, "13/04/2025"
    assert stamps(reader_of(stamped(*early, telling)))[0] == at("2025-04-03")
    assert stamps(reader_of({"a.csv": stamped(*early), "b.csv": stamped(telling)}))[0] == at(
        "2025-04-03"
    )


def test_a_date_with_foreign_digits_is_a_bad_stamp(reader_of):
    assert stamps(reader_of(stamped("5/20/2024", "5/\u06630/2024"))) == [None, at("2024-05-20")]


def test_dates_in_both_orders_are_refused(reader_of):
    with pytest.raises(InputError, match="other way round"):
        reader_of(stamped("13/04/2025", "03/04/2025", "04/14/2025"))


def test_a_time_that_occurs_twice_needs_a_flag(reader_of):
    text = stamped("2024-11-03 00:30", "2024-11-03 01:30")
    with pytest.raises(InputError, match=r"line 3: .* occurs twice .* --repeated-hour"):
        reader_of(text, **NEW_YORK)
    for rule, hour in (("first", 5), ("second", 6)):
        reader = reader_of(text, repeated_hour=rule, **NEW_YORK)
        assert stamps(reader)[1] == at(f"2024-11-03T0{hour}:30")
    assert reader_of(text, repeated_hour="reject", **NEW_YORK).faults[0] == 1


@pytest.mark.parametrize(
    ("text", "overrides", "cause"),
    [
        (stamped("2024-05-20 10:07 IST"), {}, "--timezone"),
        (stamped("2024-05-20 10:07"), {"calendar": "XNYS"}, "--timezone"),
        (stamped("1.71621E+12", "1.71622E+12"), {}, "rounded by a spreadsheet"),
        (stamped("45432.58819"), {}, "seconds since midnight.*--vendor excel"),
        ("date,time,sym,px\n20240520,34260,A,1\n20240520,34290,A,1\n", {}, "not a time like"),
        (priced("1,234", "987"), {}, r'line 2: "1,234" .* --decimal'),
    ],
)
def test_what_could_be_misread_is_refused(text, overrides, cause, reader_of):
    with pytest.raises(InputError, match=cause):
        reader_of(text, **overrides)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1,234", "987.5", "1,234,567.25", "1,23,456.5"], [1234, 987.5, 1234567.25, 123456.5]),
        (
            ["1.234", "987,5", "1.234,25", "1\u00a0234,5", "1,234"],
            [1234, 987.5, 1234.25, 1234.5, 1.234],
        ),
        (["1.234", "2.500"], [1.234, 2.5]),
        ([" 1.5 ", "$2", "3 €", "1'234.5", "1e-3", "\uff11.5"], [1.5, 2, 3, 1234.5, 0.001, 1.5]),
        (["\u22121.5", "(2.5)", "3.5-", "4.5%"], [-1.5, -2.5, -3.5, 0.045]),
        (["n/a", "1.5", "2.5", "12,5", "about 3", "1.2.3"], [None, 1.5, 2.5, None, None, None]),
    ],
)
def test_numbers_are_read_as_their_file_writes_them(written, meant, reader_of):
    assert [value for *_, value in rows(reader_of(priced(*written)))] == meant


def test_a_number_split_by_an_unquoted_comma_is_not_read_as_its_first_half(reader_of):
    reader = reader_of("ts,symbol,price\n2024-05-20,A,999.5\n2024-05-21,A,1,001.5\n")
    assert [value for *_, value in rows(reader)] == [999.5, None]
    assert "line 3 has more fields than the header" in reader.faults[1][0]


@pytest.mark.parametrize("block", [20, 1000])
def test_lines_are_counted_through_titles_gaps_and_quoted_breaks(block, reader_of, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK", block)
    text = 'Title\n\nts,symbol,last,note\n2024-05-20,A,1,"a\nb\nc"\n\n2024-05-21,A,n/a\x1b,\n'
    assert reader_of(text).faults[1] == [
        r'ticks.csv line 8: "n/a\x1b" in column "last" is not a price'
    ]


def test_a_broken_json_line_costs_one_tick(reader_of):
    good = '{"ts": "2024-05-20", "symbol": "A", "price": 2}\n'
    reader = reader_of({"t.jsonl": good + '\n{"ts": "2024-\n' + good})
    assert [value for *_, value in rows(reader)] == [None, 2, 2]
    assert reader.faults == (
        1,
        ["t.jsonl line 3 is not a JSON object whose fields hold text or numbers"],
    )
