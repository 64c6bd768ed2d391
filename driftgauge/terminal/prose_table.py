"""Rows of short facts that end in a sentence, readable in a terminal of any width."""

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from driftgauge.terminal.reports import plain, table

_NARROWEST_SENTENCE = 40
_GAP = 3


class ProseTable:
    """Where the facts leave too little room, each sentence goes under them."""

    def __init__(self, *headings: str) -> None:
        """Of the facts, then of the sentence. There may be none."""
        self._headings = headings
        self.rows: list[tuple[list[Text], RenderableType, str]] = []

    def add_row(self, *facts: Text | str, sentence: RenderableType, style: str = "") -> None:
        self.rows.append(([plain(f) if isinstance(f, str) else f for f in facts], sentence, style))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = [facts for facts, *_ in self.rows]
        lines += [[Text(heading) for heading in self._headings[:-1]]] if self._headings else []
        widths = [max(fact.cell_len for fact in column) for column in zip(*lines, strict=True)]
        if sum(widths) + _GAP * len(widths) + _NARROWEST_SENTENCE <= options.max_width:
            yield self._table(len(widths))
            return
        labels = [f"{heading.lstrip('>')}: " for heading in self._headings[:-1]] or [""] * len(widths)
        for facts, sentence, style in self.rows:
            named = (
                Text.assemble((label, "dim"), fact) for label, fact in zip(labels, facts, strict=True) if fact
            )
            yield Text("  ", style).join(named)
            if sentence:
                yield Padding(sentence, (0, 0, 0, 4), style=style or "none", expand=False)

    def _table(self, facts: int) -> Table:
        result = table(*self._headings) if self._headings else Table.grid(*[""] * (facts + 1), padding=(0, 2))
        for column in result.columns:
            column.no_wrap, column.overflow = column is not result.columns[-1], "fold"
        for cells, sentence, style in self.rows:
            result.add_row(*cells, sentence, style=style)
        return result
