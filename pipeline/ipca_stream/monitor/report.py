"""The live page's figures for a whole replay, in one file that works offline."""

from collections.abc import Mapping, Sequence

from ipca_stream.engine.output import Output
from ipca_stream.model.factors import FactorModel
from ipca_stream.monitor.figures import close_up, figures, listed_moves, paths
from ipca_stream.monitor.page import report_page
from ipca_stream.monitor.timeline import Timeline
from ipca_stream.settings import Settings

PATHS_KEPT = 600  # each takes 10 kB of the file


class Report:
    """Give it every output of an engine that makes events, in order.

    `model` is the engine's at the start, if it was loaded from a state.
    """

    def __init__(self, title: str, settings: Settings, model: FactorModel | None) -> None:
        self._title = title
        self._settings = settings
        self._timeline = Timeline()
        self._timeline.follow(model)

    def add(self, output: Output) -> None:
        self._timeline.add(output)

    def html(self, facts: Mapping[str, str], notes: Sequence[str], warnings: Sequence[str]) -> str:
        """The caller's own summary stands at the top: a table, sentences, and those that warn."""
        sums, episodes = self._timeline.sums, self._timeline.episodes
        lists, moves = listed_moves(episodes)
        data = figures(self._timeline, self._settings)
        named = [move.symbol for move in moves.values()]
        named += [x for factor in data["factors"] for x in factor["up"] + factor["down"]]
        symbols = dict.fromkeys([x for x in named if x in sums] + sums.busiest(PATHS_KEPT))
        data |= paths(self._timeline, symbols) | {
            "moves": lists,
            "close_ups": [close_up(episodes, move) for move in moves.values()],
            "facts": list(facts.items()),
            "notes": notes,
            "warnings": warnings,
        }
        return report_page(self._title, data)
