"""Reads a model's daily figures, so that each message counts once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from consumer.changes.transition import source_of
from consumer.config.model import ModelSettings
from consumer.config.parts import part_name
from consumer.config.spec import ModelSpec
from consumer.errors import DamagedRecordError, DriftgaugeError
from consumer.state import daily, in_force
from consumer.state.daily import DailyKind, LimitsInForce, Tenure, Terms
from consumer.state.labels import read_join_state
from consumer.state.totals import read_totals
from consumer.store.transaction import Transaction
from sketches.reference import Reference

Share = TypeVar("Share")


class Days(NamedTuple):
    """A period of whole local days, as ordinals."""

    numbers: range
    timezone: str

    @property
    def start(self) -> int:
        return daily.day_start(self.numbers.start, self.timezone)

    @property
    def stop(self) -> int:
        return daily.day_start(self.numbers.stop, self.timezone)


class Books:
    """What cannot be read is left out, and named in `lacks`."""

    def __init__(self, transaction: Transaction, spec: ModelSpec) -> None:
        self.transaction, self.spec = transaction, spec
        self.lacks: list[str] = []
        self._keys = sorted(transaction.store.keys(spec.model, daily.PREFIX))
        self.current, current = daily.terms_of(spec)
        self.terms: dict[str, Terms] = self._all("terms") | {self.current: current}
        self.tenures: dict[str, Tenure] = {
            name: own for name, own in self._all("tenure").items() if own.terms in self.terms
        }
        self._specs: dict[str, ModelSpec | None] = {self.current: spec}
        self._tips: dict[tuple[DailyKind, str | None], str] = {}

    def lack(self, sentence: str) -> None:
        if sentence not in self.lacks:
            self.lacks.append(sentence)

    def stored_days(self, kind: DailyKind) -> list[tuple[int, str | None]]:
        """With their versions, oldest first."""
        keys = (key for key in self._keys if key.startswith(f"{daily.PREFIX}{kind}/"))
        return sorted(filter(None, map(daily.parse_day_key, keys)), key=lambda own: (own[0], own[1] or ""))

    def records(self, kind: DailyKind, days: range) -> Iterator[tuple[int, str | None, Any]]:
        """One at a time, since a transaction keeps all that it has read."""
        for day, version in self.stored_days(kind):
            fresh = Transaction(self.transaction.store, self.spec.model)
            if day in days and (record := self._load(fresh, daily.day_key(kind, day, version))):
                yield day, version, record

    @cached_property
    def limits(self) -> list[LimitsInForce]:
        """Oldest first."""
        return sorted(self._all("limits").values(), key=lambda own: own.since)

    @cached_property
    def unrecorded_until(self) -> int | None:
        """The last day that had events counted before the store kept daily figures. None if there is none."""
        if not self.tenures:
            return date.max.toordinal() if read_totals(self.transaction, self.spec).events else None
        until = max(tenure.inherited_until or 0 for tenure in self.tenures.values())
        return daily.day_of(until - 1, self.spec.settings.timezone) if until else None

    def once(
        self,
        kind: DailyKind,
        version: str | None,
        shares: Mapping[str, Share],
        size: Callable[[Share], int],
    ) -> list[tuple[str, Share]]:
        """A day's shares of the line of tenures in use, each with the id of its terms, oldest first.

        A line that was left counts instead where it read the same messages and got more of them: Kafka may
        have deleted some before the line in use came to them.
        """
        known = [name for name in shares if name in self.tenures]
        if len(known) < len(shares):
            self.lack("Some daily figures are left out, since the record of their settings is lost.")
        if not known:
            return []
        latest = max(known, key=lambda name: self.tenures[name].began)
        in_use = self._line(self._tip(kind, version)) or self._line(latest)
        others = [self._line(name) for name in known if name not in in_use and self._is_rival(name, in_use)]
        best = max([in_use, *others], key=lambda line: sum(size(shares[n]) for n in line if n in shares))
        return [(self.tenures[name].terms, shares[name]) for name in reversed(best) if name in shares]

    def spec_of(self, terms_id: str) -> ModelSpec | None:
        if terms_id not in self._specs:
            terms, self._specs[terms_id] = self.terms[terms_id], None
            try:
                name, settings = part_name(self.spec.model, terms.version), self._settings(terms_id)
                self._specs[terms_id] = ModelSpec(name, settings, self._reference(terms))
            except DriftgaugeError:
                self.lack(f"Reference {terms.reference_id} cannot be read, so its figures are left out.")
        return self._specs[terms_id]

    def _reference(self, terms: Terms) -> Reference:
        """A part's own records go some weeks after it, but its reference also lies inside its model's."""
        if terms.version is None:
            return in_force.read_reference(self.transaction, terms.reference_id)
        for whole in (self.spec_of(id_) for id_, own in self.terms.items() if own.version is None):
            if (
                whole
                and (own := whole.reference.versions.get(terms.version))
                and own.id == terms.reference_id
            ):
                return own
        return in_force.read_reference(self._of(terms.version), terms.reference_id)

    def _of(self, version: str | None) -> Transaction:
        return Transaction(self.transaction.store, part_name(self.spec.model, version))

    def _tip(self, kind: DailyKind, version: str | None) -> str:
        """The last tenure of the generation in use. Empty if there is none."""
        if (kind, version) not in self._tips:
            transaction, self._tips[kind, version] = self._of(version), ""
            with suppress(DriftgaugeError):
                if spec := in_force.spec_in_force(transaction, None if version else self.spec):
                    state = (read_totals if kind == "events" else read_join_state)(transaction, spec)
                    self._tips[kind, version] = state.tenure if state else ""
        return self._tips[kind, version]

    def _line(self, name: str) -> list[str]:
        """That tenure and those that it went on from, newest first."""
        line = []
        while name in self.tenures:
            line.append(name)
            name = self.tenures[name].parent
        return line

    def _is_rival(self, name: str, in_use: Sequence[str]) -> bool:
        if self.tenures[name].began <= self.tenures[in_use[-1]].began:
            return True
        terms = {self.tenures[other].terms for other in in_use}
        return self._reading(self.tenures[name].terms) in map(self._reading, terms)

    def _reading(self, terms_id: str) -> object:
        """Which messages it counts, and on which day."""
        settings = self._settings(terms_id)
        return source_of(settings), source_of(settings.labels), settings.timezone, int(settings.bucket)

    def _settings(self, terms_id: str) -> ModelSettings:
        return in_force.parse_settings(self.terms[terms_id].settings)

    def _all(self, kind: str) -> dict[str, Any]:
        prefix = f"{daily.PREFIX}{kind}/"
        keys = [key for key in self._keys if key.startswith(prefix)]
        self.transaction.get_many(keys)
        return {key.removeprefix(prefix): own for key in keys if (own := self._load(self.transaction, key))}

    def _load(self, transaction: Transaction, key: str) -> Any:
        try:
            return daily.load(transaction, key)
        except DamagedRecordError:
            self.lack(f"The record {key} is damaged, and left out.")
            return None
