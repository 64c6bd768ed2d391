"""The commands' options as keywords: checked as the command line would, and named so in messages."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import update_wrapper
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from consumer.errors import InputError
from sketches.columns import category, raw_values

P = ParamSpec("P")
Arguments = TypeVar("Arguments")
Returned = TypeVar("Returned")
_FLAG = re.compile(r"(?<!\S)(?<!init with )--(?!exclude)([a-z-]+)( (dmy|mdy|point|comma|cp1252|amount,age))?")
_BY_COLUMN = ("feature_bins", "edges")
_COLUMNS_MAY_BE_NUMBERS = ConfigDict(coerce_numbers_to_str=True)


def called_with(
    arguments: Callable[P, Arguments],
) -> Callable[[Callable[[Arguments], Returned]], Callable[P, Returned]]:
    """Gives a function of one dataclass the signature of that dataclass, for type checkers and `help` too."""

    def decorate(work: Callable[[Arguments], Returned]) -> Callable[P, Returned]:
        def call(*args: P.args, **keywords: P.kwargs) -> Returned:
            with for_python():
                known = checked(arguments, keywords)  # First, since its message suggests the right name.
                return work(arguments(**checked(arguments, signature.bind(*args, **known).arguments)))  # type: ignore[call-arg]

        signature = inspect.signature(arguments).replace(return_annotation=work.__annotations__["return"])
        update_wrapper(call, work).__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


def checked(options: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values for the fields of this dataclass. Where an option repeats, one value stands for a list."""
    known, values = {option.name: option for option in fields(options)}, {}
    for name, value in given.items():
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"there are: {', '.join(known)}"
            raise TypeError(f"there is no keyword {name!r}: {hint}")
        option, limit = known[name], known[name].metadata.get
        if name in _BY_COLUMN and isinstance(value, Mapping):
            value = {column: raw_values(own) for column, own in value.items()}
        elif option.default == ():
            is_pair = name == "pair" and _are_two_names(value)
            value = [] if value is None else [value] if is_pair or not _is_several(value) else list(value)
        if name == "positive" and value is not None:  # A label may be a flag or one of numpy's numbers.
            value = category(value)
        kind: Any = Annotated[option.type, Field(ge=limit("min"), le=limit("max"))]
        try:
            values[name] = TypeAdapter(kind, config=_COLUMNS_MAY_BE_NUMBERS).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{name}={value!r:.60}: {error.errors()[0]['msg']}") from None
    return values


def _is_several(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str)


def _are_two_names(value: object) -> bool:
    names = value if isinstance(value, tuple | list) else ()
    return len(names) == 2 and not any(_is_several(name) or "," in str(name) for name in names)


@contextmanager
def for_python() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (reworded(str(error)),)
        raise


def reworded(text: str) -> str:
    """`--date-order dmy` becomes `date_order='dmy'`. Advice to run a command with a flag stays."""
    text = text.replace("with -c", "with settings=").replace("to `init`", "to `build_reference`")
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_") + (f"={flag[3]!r}" if flag[2] else "="), text)
