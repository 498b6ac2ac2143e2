"""An exchange's calendar knows only so many years."""

import numpy as np
from exchange_calendars import get_calendar

from ipca_stream import Settings
from ipca_stream.core.durations import DAY
from ipca_stream.market.calendar import TradingHours
from tests.kafka import memory

END = get_calendar("XBOM").bound_max()


def advice_at(days):
    hours = TradingHours(Settings(calendar="XBOM"))
    hours.judge(np.array([END.value + days * DAY]))
    return " ".join(hours.advice())


def test_a_calendar_gives_half_a_year_of_notice_and_is_named_after_its_end():
    assert advice_at(-181) == ""
    assert f"ends on {END.date()}, and later ticks will be rejected; upgrade" in advice_at(-179)
    assert f"bad stamps, as the XBOM calendar ends on {END.date()}; upgrade" in advice_at(3)
    assert "calendar starts on 1997-01-01" in advice_at(-50 * 365)


def test_a_dead_letter_names_the_calendar_that_has_ended(monkeypatch):
    monkeypatch.setattr(memory, "EPOCH", END.timestamp() + 9 * 86400)
    topics = memory.Topics().run(calendar="XBOM")
    topics.send([{"ts": END.value + 3 * DAY, "symbol": "A", "price": 1}])
    topics.wait(2)
    assert f"XBOM calendar ends on {END.date()}; upgrade" in topics.dead_letters[0]["detail"]
