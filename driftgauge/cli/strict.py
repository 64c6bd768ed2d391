"""Commands that refuse an option given twice, where the last one would silently win."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from consumer.errors import InputError


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times == 1 or not isinstance(option, TyperOption) or option.multiple:
                continue
            if option.secondary_opts or not option.is_flag:  # A plain flag says the same each time.
                names = " or ".join([max(option.opts, key=len), *option.secondary_opts])
                raise InputError(f"{names} is given {times} times, and only one can take effect")
        return super().parse_args(ctx, args)
