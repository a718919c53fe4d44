"""The statements of migration steps. They have no parameters, so that a migration can be printed as SQL."""

import json
from collections.abc import Mapping, Sequence
from typing import Literal

type Action = Literal["raise", "log"]
type State = str | int
type Transitions = Mapping[str, Sequence[State]] | Mapping[int, Sequence[State]]

CREATE_EXTENSION = "CREATE EXTENSION IF NOT EXISTS idem"


def _quote(text: str, escape: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, escape + quote) + quote


def _literal(value: object) -> str:
    if isinstance(value, Mapping):
        text = json.dumps(dict(value), ensure_ascii=False)
    elif isinstance(value, Sequence) and not isinstance(value, str):
        text = "{" + ",".join(_quote(str(item), "\\", '"') for item in value) + "}"
    else:
        text = str(value)
    return ("E" if "\\" in text else "") + _quote(text, "'", "'")


def statement(function: str, *positional: object, **named: object) -> str:
    """A named argument that is None is left out."""
    arguments = [_literal(value) for value in positional]
    arguments += [f"{name} => {_literal(value)}" for name, value in named.items() if value is not None]
    return f"SELECT idem.{function}({', '.join(arguments)})"
