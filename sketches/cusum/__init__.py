"""CUSUM on counters."""

from sketches.cusum.detector import Change, Cusum

__all__ = ["Change", "Cusum"]
