"""A model's performance from counters that add up exactly.

>>> truth, score = ["no", "no", "yes", "yes"], [0.1, 0.4, 0.35, 0.8]
>>> scorer = fit_scorer(truth, score, threshold=0.5)
>>> scorer.measure(scorer.count(truth, score))["auc"].value
0.75
"""

from sketches.performance.binary import Binary
from sketches.performance.estimates import Estimate
from sketches.performance.fitting import fit_scorer
from sketches.performance.multiclass import Multiclass
from sketches.performance.probabilities import Probabilities
from sketches.performance.regression import Regression
from sketches.performance.scorer import Scorer

__all__ = ["Binary", "Estimate", "Multiclass", "Probabilities", "Regression", "Scorer", "fit_scorer"]
