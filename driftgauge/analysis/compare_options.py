"""The options of `compare` that are refused, since they could not take effect."""

from importlib.util import find_spec

from consumer.errors import InputError
from driftgauge.columns.probabilities import OTHER_CLASS
from driftgauge.options import ColumnOptions
from sketches.bins import CategoricalBins
from sketches.reference import Reference

_FIXED_BY_A_REFERENCE = (
    "prediction",
    "categorical",
    "numeric",
    "embedding",
    "text",
    "pair",
    "bins",
    "feature_bins",
    "edges",
    "threshold",
)


def refuse_fixed_options(reference: Reference, options: ColumnOptions) -> None:
    known = {*reference.scores, *(name for name, why in reference.left_out.items() if why == OTHER_CLASS)}
    if not all(any(own == name or own.startswith(f"{name}.") for own in known) for name in options.score):
        raise InputError("--score has no effect on a reference file: give it to `init` instead")
    for name in _FIXED_BY_A_REFERENCE:
        harmless = getattr(ColumnOptions(), name) or None, getattr(reference, name, None)
        if (getattr(options, name) or None) not in harmless:
            raise InputError(
                f"--{name.replace('_', '-')} has no effect on a reference file: give it to `init` instead"
            )


def refuse_idle_positive(reference: Reference, options: ColumnOptions) -> None:
    """Without labels, it can only name the prediction that is a flag."""
    if options.positive is None or reference.performance or OTHER_CLASS in reference.left_out.values():
        return
    bins = next((f.bins for f in reference.layout.features if f.name == reference.prediction), None)
    if not isinstance(bins, CategoricalBins) or bins.level_of(reference.positive) is None:
        raise InputError(f"--positive {options.positive} has no effect: it names no label and no prediction")


def require_for_classifier(first: object) -> None:
    if isinstance(first, Reference):
        raise InputError("--classifier needs the reference's rows, and a reference holds none: give its data")
    if find_spec("sklearn") is None:
        raise InputError("--classifier needs scikit-learn: pip install 'driftgauge[classifier]'")
