"""Writing Flink SQL in which users' text stays text, and expressions that read values as the service does."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from textwrap import indent
from unicodedata import normalize

from monitor.config.classes import LabelSpace, canonical
from monitor.config.streams import alternatives
from monitor.decode.parsing import HEADER, KEY
from monitor.decode.times import EPOCH_UNITS
from monitor.decode.values import MAX_NAME_LENGTH, NULL_MARKERS

UNKNOWN, STRUCTURE = -1, -2  # in place of a class

_DECIMAL = r"[+-]?([0-9]+([.][0-9]*)?|[.][0-9]+)"
_FLOAT = f"^{_DECIMAL}([eE][+-]?[0-9]+)?$"
_NUMBER = f"^{_DECIMAL}([eE][+-]?[0-9][0-9]?)?$"  # a longer exponent would take ages to expand
_MILLISECONDS = r"^[1-9][0-9]{12}\z"  # the usual time, which needs no decimal arithmetic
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


def computed(source: str, kept: str, columns: Mapping[str, str]) -> str:
    """Adds columns that are worked out once, to the kept columns of a source.

    The planner would copy a plain expression into every use, but not one that it takes to be random.
    """
    added = ",\n".join(f"{when('RAND() >= 0', value)} AS {name}" for name, value in columns.items())
    return f"SELECT {kept},\n{indent(added, '  ')}\nFROM {source}"


def when(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END"


def text(expression: str) -> str:
    """Literals of different lengths would otherwise be padded to one."""
    return f"CAST({expression} AS STRING)"


def matches(value: str, pattern: str) -> str:
    return f"REGEXP({value}, {quote(pattern)})"


def without(value: str, pattern: str) -> str:
    return f"REGEXP_REPLACE({value}, {quote(pattern)}, '')"


def is_marker(value: str, markers: Collection[str]) -> str:
    """The value must be trimmed."""
    is_short = f"CHAR_LENGTH({value}) <= {max(map(len, markers))}"
    return f"({value} = '' OR {is_short} AND LOWER({value}) IN ({listed(sorted(markers))}))"


def null_markers(meant: Iterable[str]) -> set[str]:
    """Without those that the config gives a meaning."""
    return NULL_MARKERS - set(map(canonical, meant))


def field(path: str, missing: Collection[str] = NULL_MARKERS) -> str:
    """The text of the scalar at a path, or NULL. In `a | b`, a value of `missing` gives way."""
    *first, last = alternatives(path)
    if first:
        filled = (when(f"NOT {is_marker(trimmed(field(each)), missing)}", field(each)) for each in first)
        return f"COALESCE({', '.join(filled)}, {field(last)})"
    if path.startswith(HEADER):
        return f"DECODE(headers[{quote(path.removeprefix(HEADER).strip())}], 'UTF-8')"
    found = [f"JSON_VALUE({route})" for route in _routes(path)] or ["record_key"]
    return found[0] if len(found) == 1 else f"COALESCE({', '.join(found)})"


def is_in_body(path: str) -> bool:
    return not any(each.startswith((HEADER, KEY)) for each in alternatives(path))


def is_nested(value: str, path: str) -> str:
    """Whether a field that read as empty holds a list or an object."""
    return f"({value} = '' AND {_any(f'JSON_QUERY({route}) IS NOT NULL' for route in _routes(path))})"


def is_unquoted(path: str) -> str:
    """Whether a field holds a JSON number or boolean."""
    wrapped = (f"JSON_QUERY({route} WITH UNCONDITIONAL ARRAY WRAPPER)" for route in _routes(path))
    return _any(f"REGEXP(COALESCE({each}, ''), '^.[-0-9tf]')" for each in wrapped)


def is_present(paths: Sequence[str]) -> str:
    """Whether a record has any of these fields, even as null, which JSON_EXISTS takes for none."""
    steps = (step for path in paths for each in alternatives(path) for step in each.split(".") if step)
    null = matches("body", f'[".]({"|".join(map(re.escape, steps))})"\\s*:\\s*null')
    return _any([null, *(f"{field(each)} IS NOT NULL" for path in paths for each in alternatives(path))])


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


def class_index(lowered: str, space: LabelSpace, unlisted: int) -> str:
    """NULL where there is no value, and UNKNOWN or STRUCTURE for one that cannot be a class."""
    flags = [[flag for flag in "tf" if space.index(flag) == index] for index in space.listed]
    cases = " ".join(
        f"WHEN {is_one_of(lowered, [*group, *flags[n]])} THEN {n}" for n, group in enumerate(space.spellings)
    )
    return (
        f"CASE {cases}\nWHEN {is_marker(lowered, NULL_MARKERS)} THEN NULL\n"
        f"WHEN ({lowered} IS JSON OBJECT) OR ({lowered} IS JSON ARRAY) THEN {STRUCTURE}\n"
        f"WHEN {lowered} = 'nan' OR CHAR_LENGTH({lowered}) > {MAX_NAME_LENGTH} THEN {UNKNOWN}\n"
        f"ELSE {unlisted} END"
    )


def number(value: str) -> str:
    """NULL for what is neither a number nor a percentage."""
    plain = f"REPLACE(REPLACE(REPLACE({value}, ',', '.'), ' %', '%'), '%', 'e-2')"
    # Java alone would also take NaN and 0.9f.
    cases = (f"WHEN {matches(each, _FLOAT)} THEN TRY_CAST({each} AS DOUBLE)" for each in (value, plain))
    return f"CASE {' '.join(cases)} END"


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
        f"CASE WHEN {matches(value, _MILLISECONDS)} THEN CAST({value} AS BIGINT)\n"
        f"WHEN REGEXP({value}, '{_NUMBER}') THEN CASE {units} END\n"
        f"ELSE ({seconds} - ({offset}) * 60) * 1000 + {fraction} END"
    )


def epoch_millis(timestamp: str) -> str:
    moment = f"CAST({timestamp} AS TIMESTAMP(3))"
    seconds = _epoch_seconds(f"CAST({moment} AS DATE)", moment)
    return f"({seconds}) * 1000 + EXTRACT(MILLISECOND FROM {moment}) % 1000"


def _epoch_seconds(day: str, moment: str) -> str:
    days = f"CAST(TIMESTAMPDIFF(DAY, DATE '1970-01-01', {day}) AS BIGINT)"
    return f"{days} * 86400 + HOUR({moment}) * 3600 + MINUTE({moment}) * 60 + SECOND({moment})"


def edge_below(value: str, edges: Sequence[float]) -> str:
    """The greatest edge at or under the value, or else the first, by bisection."""
    if len(edges) == 1:
        return double(edges[0])
    middle = len(edges) // 2
    low, high = edge_below(value, edges[:middle]), edge_below(value, edges[middle:])
    return f"CASE WHEN {value} < {double(edges[middle])} THEN {low} ELSE {high} END"


def double(number: float) -> str:
    return repr(number) if "e" in repr(number) else f"{number!r}e0"
