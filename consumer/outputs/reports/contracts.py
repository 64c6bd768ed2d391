"""How a window kept the contracts."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel

from sketches.columns import Integers
from sketches.derived.contract import Contract
from sketches.layout import Layout


class ContractCounts(BaseModel):
    events: int
    violations: int
    by_kind: dict[str, int]
    """Each way in which the contract can be broken. An event breaks it in one way at most."""


class ContractReport(ContractCounts):
    status: Literal["ok", "red", "insufficient"]
    """Red when more than the tolerance broke it, and insufficient when there were no events."""
    tolerance: float
    summary: str
    segments: dict[str, ContractCounts]
    """By `column=value`, for each slice and model version that had events."""


def contract_reports(
    layout: Layout, whole: Integers, segments: Mapping[str, Integers]
) -> dict[str, ContractReport]:
    """By column, from coarse counts."""
    reports = {}
    for name, contract in layout.contracts.items():
        own = layout.coarse[layout.names.index(name)]
        found = _counts(contract, whole[own])
        is_broken = contract.is_broken(found.violations, found.events)
        reports[contract.column] = ContractReport(
            **dict(found),
            status="red" if is_broken else "ok" if found.events else "insufficient",
            tolerance=contract.tolerance,
            summary=f"{contract.describe(whole[own])}; {contract.allowance}",
            segments={key: _counts(contract, row[own]) for key, row in segments.items() if row[own].any()},
        )
    return reports


def _counts(contract: Contract, counts: Integers) -> ContractCounts:
    by_kind = contract.violations(counts)
    return ContractCounts(events=int(counts.sum()), violations=sum(by_kind.values()), by_kind=by_kind)
