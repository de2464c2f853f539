"""Numbers and their units, in a form that compares equal however they were written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clef_judge.local._words import spell_out

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_NAMED: dict[str, float] = {"half": 0.5, "dozen": 12, "twice": 2, "hundred": 100, "thousand": 1000}
_NAMED |= {word: value for value, word in enumerate(_SMALL.split())}
_NAMED |= {word: 20 + 10 * value for value, word in enumerate(_TENS.split())}
_NAMED |= {word: 1 + value for value, word in enumerate(_ORDINALS.split())}
_VAGUE = ("half", "hundred", "thousand")
_SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9}

# Each unit's kind, and its size in that kind. Sizes matter only where one can be restated as another.
_UNIT_TABLE: tuple[tuple[str, float, str], ...] = (
    ("time", 1, "second sec"),
    ("time", 60, "minute min"),
    ("time", 3600, "hour hr h"),
    ("time", 86_400, "day"),
    ("time", 604_800, "week wk"),
    ("calendar", 1, "month"),
    ("calendar", 12, "year yr"),
    ("length", 0.001, "mm millimeter millimetre"),
    ("length", 0.01, "cm centimeter centimetre"),
    ("length", 1, "meter metre"),
    ("length", 1000, "km kilometer kilometre"),
    ("length", 0.0254, "inch inche"),
    ("length", 0.3048, "foot feet ft"),
    ("length", 1609.344, "mile"),
    ("mass", 0.001, "mg milligram"),
    ("mass", 1, "g gram"),
    ("mass", 1000, "kg kilo kilogram"),
    ("mass", 28.349523125, "oz ounce"),
    ("mass", 453.59237, "lb"),
    ("volume", 1, "ml milliliter millilitre"),
    ("volume", 1000, "liter litre"),
    ("volume", 5, "tsp teaspoon"),
    ("volume", 15, "tbsp tablespoon"),
    ("data", 1, "mb megabyte"),
    ("data", 1e3, "gb gigabyte"),
    ("data", 1e6, "tb terabyte"),
    ("percent", 1, "% percent"),
    ("dollar", 1, "$ dollar usd"),
    ("dollar", 0.01, "cent"),
    ("euro", 1, "€ euro eur"),
    ("sterling", 1, "£ gbp"),
    ("fahrenheit", 1, "f fahrenheit"),
    ("celsius", 1, "celsius"),
    ("morning", 1, "am"),
    ("afternoon", 1, "pm"),
)
_UNITS = {name: (kind, size) for kind, size, names in _UNIT_TABLE for name in names.split()}
_UNITS |= {f"{name}s": unit for name, unit in _UNITS.items() if len(name) > 1}
UNIT_WORDS = frozenset({*_UNITS, "degree", "c"})
_BEFORE_UNIT = frozenset({"business", "working", "calendar", "more", "degrees", "degree", "°", "-"})
_RANGE = frozenset({"-", "–", "to", "and", "or"})
_CURRENCIES = frozenset("$€£")

_TOKEN = re.compile(r"\d{1,3}(?:,\d{3})++(?!\d)(?:\.\d++)?|\d++(?:[./]\d++)?|[a-z]++|[^\s\w]")
_CLOCK = re.compile(r"(?<=\d):00\b|(?<=[\d ][ap])\.(?=m\b)")


@dataclass(frozen=True, slots=True)
class Figure:
    value: float
    unit: tuple[str, float] | None
    """Its kind and size."""
    exact: bool
    """False for what a writer counts for themselves: "one of the two ways", "repeat step 3"."""
    before: str
    after: str

    def equals(self, other: "Figure") -> bool:
        """Whether both can be the same amount. A figure without a unit may have any."""
        if self.unit and other.unit:
            mine, theirs = self.value * self.unit[1], other.value * other.unit[1]
            return self.unit[0] == other.unit[0] and abs(mine - theirs) <= 1e-9 * abs(mine)
        return self.value == other.value

    def converts(self, other: "Figure") -> bool:
        """Whether this is `other` in another unit, rounded."""
        if not self.unit or not other.unit or self.unit == other.unit:
            return False
        degrees = {self.unit[0]: self.value, other.unit[0]: other.value}
        if degrees.keys() == {"fahrenheit", "celsius"}:
            return abs((degrees["fahrenheit"] - 32) / 1.8 - degrees["celsius"]) <= 3
        mine, theirs = self.value * self.unit[1], other.value * other.unit[1]
        return self.unit[0] == other.unit[0] and abs(mine - theirs) <= 0.03 * mine


def figures(text: str) -> list[Figure]:
    return list(_scan(_TOKEN.findall(_CLOCK.sub("", spell_out(text)).replace("per cent", "%"))))


def _scan(tokens: list[str]) -> Iterator[Figure]:
    tokens = ["", *tokens, *[""] * 8]
    at = 1
    while at < len(tokens) - 8:
        start, token = at, tokens[at]
        at += 1
        value = 1.0 if token in ("a", "an") and _UNITS.get(tokens[at], "-")[0] in _SPANS else _value(token)
        if value is None:
            continue
        joined = at + (tokens[at] == "-")
        if token in _TENS.split() and 1 <= _NAMED.get(tokens[joined], 0) <= 9:
            value, at = value + _NAMED[tokens[joined]], joined + 1
        if tokens[at] in _SCALES:
            value, at = value * _SCALES[tokens[at]], at + 1
        # In "3 to 5 days", the unit belongs to both.
        ranged = tokens[at] in _RANGE and _value(tokens[at + 1]) is not None
        named = tokens[start - 1] if tokens[start - 1] in _CURRENCIES else _unit(tokens, at + 2 * ranged)
        unit = None if token in _ORDINALS.split() else _UNITS.get(named)
        spelt = token in _NAMED and token not in _VAGUE and (bool(unit) or value > 12)
        about_the_text = (
            "steps" in tokens[max(0, start - 3) : start]
            or tokens[start - 1] == "step"
            or tokens[at] in ("words", "steps")
        )
        exact = (token[0].isdigit() or spelt) and not about_the_text
        yield Figure(value, unit, exact, tokens[start - 1], tokens[at])


_SPANS = ("time", "calendar")


def _unit(tokens: list[str], at: int) -> str:
    for step in range(at, at + 3):
        if tokens[step] not in _BEFORE_UNIT:
            return "celsius" if tokens[step] == "c" and step > at else tokens[step]
    return ""


def _value(token: str) -> float | None:
    if not token[:1].isdecimal():
        return _NAMED.get(token)
    top, _, bottom = token.replace(",", "").partition("/")
    return float(top) / float(bottom) if bottom and float(bottom) else float(top)


def level_figures(text: str) -> str:
    """The text with every figure made the same, to ask whether two sentences differ in anything else."""
    return _ANY_FIGURE.sub("20", spell_out(text))


_ONE_FIGURE = rf"(?:\d++(?:[.,/:]\d++)*+|\b(?:{'|'.join([*_SMALL.split()[2:], *_TENS.split()])})\b)"
_ANY_FIGURE = re.compile(rf"{_ONE_FIGURE}(?:(?: ?[-–] ?| to ){_ONE_FIGURE})?")
