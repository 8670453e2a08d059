"""Writing Flink SQL in which users' text stays text."""

from collections.abc import Callable, Iterable, Mapping
from textwrap import indent

# Adds columns that are worked out once, to the kept columns of a source. The planner would copy a plain
# SELECT's expressions into every use.
Computed = Callable[[str, str, Mapping[str, str]], str]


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
