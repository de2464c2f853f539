"""What the commands print. Users' text goes through `plain`, so that it cannot act on the terminal."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from clef_judge._errors import ClefError
from clef_judge._verdict import Verdict

EXIT_FAILED = 1
EXIT_ERROR = 2

out = Console(highlight=False)
err = Console(stderr=True, highlight=False, soft_wrap=True)

# Control characters but tab and line feed, direction overrides, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    return Text(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n")), style)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def verdict_table(verdict: Verdict) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("Check", no_wrap=True)
    table.add_column("Label", no_wrap=True)
    table.add_column("P(pass)", justify="right", no_wrap=True)
    table.add_column("Text", overflow="fold")
    for check in verdict.checks:
        label = plain(check.label, "green" if check.passed else "bold red")
        if not check.passed and check.label in ("supported", "pass"):
            label.append(" (weak)")
        name = plain(check.id.removeprefix("global."))
        table.add_row(name, label, f"{check.probability:.2f}", plain(check.text or ""))
    return table


@contextmanager
def reporting_errors() -> Iterator[None]:
    """End with one line and `EXIT_ERROR`, so that a failure to judge never reads as a failed answer."""
    try:
        yield
    except (ClefError, ImportError, OSError) as error:
        err.print(Text("Error: ", "bold red") + plain(str(error)))
        sys.exit(EXIT_ERROR)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(EXIT_ERROR)
