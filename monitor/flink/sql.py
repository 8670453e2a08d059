"""Writing Flink SQL in which users' text stays text, and expressions that read values as the service does."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from textwrap import indent
from unicodedata import normalize

from monitor.config.classes import LabelSpace, canonical
from monitor.config.streams import alternatives
from monitor.decode.ids import NO_IDS
from monitor.decode.parsing import HEADER, KEY
from monitor.decode.times import EPOCH_UNITS

# Adds columns that are worked out once, to the kept columns of a source. The planner would copy a plain
# SELECT's expressions into every use.
Computed = Callable[[str, str, Mapping[str, str]], str]


_DECIMAL = r"[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)"
_SCORE = f"^{_DECIMAL}([eE][+-]?[0-9]+)?$"
_NUMBER = f"^{_DECIMAL}([eE][+-]?[0-9][0-9]?)?$"  # a longer exponent would take ages to expand
_TYPED_ID = r"^(true|false|-?[0-9]+([.][0-9]+|([.][0-9]+)?[eE][+-]?[0-9]{1,2}))$"
_ISO = (
    "^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[Tt ]([0-9]{2}:[0-9]{2})(:[0-9]{2})?(?:[.,]([0-9]+))?)?"
    " ?(?:[Zz]|UTC|([+-][0-9]{2}):?([0-9]{2})?)?$"
)


def quote(text: str) -> str:
    """Anything unusual is escaped, so that no value can end a literal, a statement or a line."""
    if all(char.isascii() and char.isprintable() and char not in "';" for char in text) and "--" not in text:
        return f"'{text}'"
    units = memoryview(text.encode("utf-16-le")).cast("H")
    return "U&'" + "".join(chr(u) if u < 128 and chr(u).isalnum() else f"\\{u:04X}" for u in units) + "'"


def listed(texts: Iterable[str]) -> str:
    return ", ".join(map(quote, texts))


def options(values: Mapping[str, str]) -> str:
    return (
        "WITH (\n" + ",\n".join(f"  {quote(key)} = {quote(value)}" for key, value in values.items()) + "\n)"
    )


def view(name: str, comment: str, query: str) -> str:
    return f"-- {comment}\nCREATE TEMPORARY VIEW {name} AS\n{query};"


def computed_by_unnest(source: str, kept: str, columns: Mapping[str, str]) -> str:
    """Costs an operator, and a view above it that is read twice is also run twice."""
    values = indent(",\n".join(columns.values()), "    ")
    names = ", ".join(columns)
    return (
        f"SELECT {kept}, {names}\nFROM (\n  SELECT *, ARRAY[ROW(\n{values}\n  )] AS computed FROM {source}\n"
        f") CROSS JOIN UNNEST(computed) AS added ({names})"
    )


def computed_in_place(source: str, kept: str, columns: Mapping[str, str]) -> str:
    """The planner never copies an expression that it takes to be random."""
    added = ",\n".join(f"{when('RAND() >= 0', value)} AS {name}" for name, value in columns.items())
    return f"SELECT {kept},\n{indent(added, '  ')}\nFROM {source}"


def when(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END"


def text(expression: str) -> str:
    """Literals of different lengths would otherwise be padded to one."""
    return f"CAST({expression} AS STRING)"


def field(path: str) -> str:
    """The text of the scalar at a path, or NULL."""
    paths = alternatives(path)
    if len(paths) > 1:
        return "COALESCE(" + ", ".join(f"NULLIF({field(each)}, '')" for each in paths) + ")"
    if path.startswith(HEADER):
        return f"DECODE(headers[{quote(path.removeprefix(HEADER).strip())}], 'UTF-8')"
    found = [f"JSON_VALUE({route})" for route in _routes(path)] or ["record_key"]
    return found[0] if len(found) == 1 else f"COALESCE({', '.join(found)})"


def is_in_body(path: str) -> bool:
    return not any(each.startswith((HEADER, KEY)) for each in alternatives(path))


def is_nested(value: str, path: str) -> str:
    """Whether a field that read as empty holds a list or an object."""
    return f"({value} = '' AND {_any(f'JSON_QUERY({route}) IS NOT NULL' for route in _routes(path))})"


def event_id(value: str, path: str) -> str:
    """The number 42.0 is the id 42, and a boolean is no id, unless in quotes. Nor is a null marker."""
    wrapped = (f"JSON_QUERY({route} WITH UNCONDITIONAL ARRAY WRAPPER)" for route in _routes(path))
    unquoted = _any(f"REGEXP(COALESCE({each}, ''), '^.[-0-9tf]')" for each in wrapped)
    number = f"TRY_CAST({value} AS DECIMAL(38, 9))"
    return (
        f"CASE WHEN REGEXP({value}, '{_TYPED_ID}') AND {unquoted} THEN CASE\n"
        f"  WHEN {value} IN ('true', 'false') THEN ''\n"
        f"  WHEN {number} = FLOOR({number}) THEN {text(f'CAST({number} AS DECIMAL(38, 0))')}\n"
        f"  ELSE {value} END\n"
        f"WHEN CHAR_LENGTH({value}) <= {max(map(len, NO_IDS))}\n"
        f"  AND LOWER({value}) IN ({listed(sorted(NO_IDS))}) THEN ''\nELSE {value} END"
    )


def _any(conditions: Iterable[str]) -> str:
    return f"({' OR '.join(conditions) or 'FALSE'})"


def _routes(path: str) -> list[str]:
    """The arguments of a JSON function, for each place that the path may mean."""
    routes = []
    for each in alternatives(path):
        source, inner = ("record_key", each.removeprefix(KEY)) if each.startswith(KEY) else ("body", each)
        if inner and not each.startswith(HEADER):
            nested = "".join(f"[{step}]" if step.isdecimal() else _key(step) for step in inner.split("."))
            # A key may itself hold dots.
            routes += [
                f"{source}, {quote('lax $' + route)}" for route in dict.fromkeys([_key(inner), nested])
            ]
    return routes


def _key(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return f'["{escaped}"]'


def trimmed(value: str) -> str:
    """Empty where there is no value."""
    return f"COALESCE(BTRIM({value}, U&'\\0020\\0009\\000A\\000D'), '')"


def is_one_of(lowered: str, texts: Iterable[str]) -> str:
    return f"{lowered} IN ({listed(dict.fromkeys(each for one in texts for each in _spellings(one)))})"


def _spellings(given: str) -> list[str]:
    """SQL can lower a letter's case, but neither fold it nor compose accents."""
    plain = canonical(given)
    lowered = [normalize(form, given.strip().lower()) for form in ("NFC", "NFD")]
    tails = (".0", ".00", ".000", ",0", ",00") if re.fullmatch(r"0|-?[1-9]\d*", plain) else ()
    return [
        plain,
        *lowered,
        *(plain + tail for tail in tails),
        *{"0": ["false"], "1": ["true"]}.get(plain, []),
    ]


def class_index(lowered: str, space: LabelSpace) -> str:
    """NULL where there is no value, and -1 for an unknown one."""
    cases = " ".join(f"WHEN {is_one_of(lowered, group)} THEN {n}" for n, group in enumerate(space.spellings))
    return f"CASE WHEN {lowered} = '' THEN NULL {cases} ELSE -1 END"


def score(value: str) -> str:
    """NULL where there is no value, and -1 for one that is no number."""
    dotted = f"REPLACE({value}, ',', '.')"  # Java alone would also take NaN and 0.9f
    number = f"CASE WHEN REGEXP({dotted}, '{_SCORE}') THEN TRY_CAST({dotted} AS DOUBLE) END"
    return f"CASE WHEN {value} <> '' THEN COALESCE({number}, -1) END"


def millis(value: str) -> str:
    """NULL for what is neither an epoch number nor ISO 8601."""
    number = f"TRY_CAST({value} AS DECIMAL(29, 9))"
    units = " ".join(
        f"WHEN ABS({number}) < {float(limit):e} "
        f"THEN TRY_CAST(FLOOR({number} * {1000 / per_second:.6f}) AS BIGINT)"
        for limit, per_second in EPOCH_UNITS
    )

    def part(group: int, default: str = "") -> str:
        found = f"REGEXP_EXTRACT({value}, '{_ISO}', {group})"
        return f"COALESCE({found}, '{default}')" if default else found

    day = f"TRY_CAST({part(1)} AS DATE)"
    local = f"TRY_CAST({part(1)} || ' ' || {part(2, '00:00')} || {part(3, ':00')} AS TIMESTAMP(0))"
    seconds = _epoch_seconds(day, local)
    hours, minutes = part(5, "+00"), part(6, "00")
    offset = f"TRY_CAST({hours} AS INT) * 60 + TRY_CAST(LEFT({hours}, 1) || {minutes} AS INT)"
    fraction = f"TRY_CAST(RPAD({part(4, '0')}, 3, '0') AS INT)"
    return (
        f"CASE WHEN REGEXP({value}, '{_NUMBER}') THEN CASE {units} END\n"
        f"ELSE ({seconds} - ({offset}) * 60) * 1000 + {fraction} END"
    )


def epoch_millis(timestamp: str) -> str:
    moment = f"CAST({timestamp} AS TIMESTAMP(3))"
    seconds = _epoch_seconds(f"CAST({moment} AS DATE)", moment)
    return f"({seconds}) * 1000 + EXTRACT(MILLISECOND FROM {moment}) % 1000"


def _epoch_seconds(day: str, moment: str) -> str:
    days = f"CAST(TIMESTAMPDIFF(DAY, DATE '1970-01-01', {day}) AS BIGINT)"
    return f"{days} * 86400 + HOUR({moment}) * 3600 + MINUTE({moment}) * 60 + SECOND({moment})"


def bin_edge(value: str, edges: Sequence[float]) -> str:
    """The greatest edge at or under the value, by bisection."""
    if len(edges) == 1:
        return double(edges[0])
    middle = len(edges) // 2
    low, high = bin_edge(value, edges[:middle]), bin_edge(value, edges[middle:])
    return f"CASE WHEN {value} < {double(edges[middle])} THEN {low} ELSE {high} END"


def double(number: float) -> str:
    return repr(number) if "e" in repr(number) else f"{number!r}e0"
