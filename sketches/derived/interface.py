"""What a layout needs of anything that derives features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

from sketches.bins import NumericBins
from sketches.columns import Column, Table


class Derivation(Protocol):
    """It is fixed with the reference, and hashable. A row's values depend on that row alone."""

    kind: ClassVar[str]

    @property
    def columns(self) -> tuple[str, ...]:
        """What it reads."""

    @property
    def sources(self) -> Mapping[str, tuple[str, ...]]:
        """Each feature that it makes, and the columns that the feature is about.

        A feature with the name of its column stands for that column, which is then not counted itself.
        """

    def derive(self, table: Table, bins: Mapping[str, NumericBins]) -> Mapping[str, Column]:
        """`bins` are those of the layout's numeric features."""

    def to_document(self) -> dict[str, Any]: ...

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self: ...


@dataclass(frozen=True)
class StandIn:
    """A derivation of one feature, which stands for its column."""

    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def sources(self) -> dict[str, tuple[str, ...]]:
        return {self.column: self.columns}
