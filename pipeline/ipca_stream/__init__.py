"""Takes the market out of stock returns as they happen."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ipca_stream.api.history import History as History
    from ipca_stream.api.history import history as history
    from ipca_stream.api.history import load_model as load_model
    from ipca_stream.api.replay import replay as replay
    from ipca_stream.api.research import evaluate as evaluate
    from ipca_stream.api.research import select_k as select_k
    from ipca_stream.core.errors import IpcaError as IpcaError
    from ipca_stream.model.factors import FactorModel as FactorModel
    from ipca_stream.model.residual_filter import ResidualFilter as ResidualFilter
    from ipca_stream.model.results import FilterResult as FilterResult
    from ipca_stream.model.risk import Risk as Risk
    from ipca_stream.model.status import Status as Status
    from ipca_stream.research.attribution import Attribution as Attribution
    from ipca_stream.research.estimator import InvertedPCA as InvertedPCA
    from ipca_stream.research.transformer import ResidualTransformer as ResidualTransformer
    from ipca_stream.settings import Settings as Settings

# Loaded on first use: numba, polars and river take seconds to import, and `--help` needs none.
_HOMES = {
    "Attribution": "research.attribution",
    "FactorModel": "model.factors",
    "FilterResult": "model.results",
    "History": "api.history",
    "InvertedPCA": "research.estimator",
    "IpcaError": "core.errors",
    "ResidualFilter": "model.residual_filter",
    "ResidualTransformer": "research.transformer",
    "Risk": "model.risk",
    "Settings": "settings",
    "Status": "model.status",
    "evaluate": "api.research",
    "history": "api.history",
    "load_model": "api.history",
    "replay": "api.replay",
    "select_k": "api.research",
}
__all__ = [name for name in _HOMES if name != "InvertedPCA"]  # scikit-learn is an extra


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
