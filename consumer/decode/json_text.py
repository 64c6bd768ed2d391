"""Parses JSON messages one by one, so that a bad one spoils only itself."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from consumer.decode.chunks import Chunk, MessageGroup
from consumer.decode.json_repairs import REFUSALS, SHORT, JsonDecode, opened, recovered, too_deep
from consumer.decode.reasons import Reason

_REFUSED_BY_BOTH = re.compile(r"Number out of range|Expected `object`")


def parse_json(
    chunk: Chunk,
    batch: MessageGroup,
    decode: JsonDecode,
    misfit: Reason = Reason.NOT_AN_OBJECT,
    quicker: JsonDecode | None = None,
) -> MessageGroup:
    """`misfit` is the reason for good JSON that `decode` refuses. `quicker` takes only usual messages."""

    def recover(text: bytes, error: Exception) -> Any:
        if quicker and isinstance(error, msgspec.ValidationError) and not _REFUSED_BY_BOTH.match(str(error)):
            chunk.unusual += 1
            try:
                return decode(text)
            except REFUSALS as refusal:
                error = refusal
        outcome = recovered(decode, misfit, text, error)
        if outcome is misfit and text.lstrip().startswith(b'"'):  # It may have been encoded twice.
            with suppress(*REFUSALS):
                if not isinstance(inner := opened(msgspec.json.decode(text), decode), str):
                    return inner
        return outcome

    if chunk.longest > SHORT:
        deep = [row for row, text in enumerate(batch.values) if len(text) > SHORT and too_deep(text)]
        batch = chunk.reject(batch, dict.fromkeys(deep, Reason.TOO_DEEP))
    return chunk.parse(batch, quicker or decode, recover)
