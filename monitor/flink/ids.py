"""Expressions that give an id the normal form of `monitor.decode.ids`."""

import re
from string import ascii_lowercase, ascii_uppercase, digits

from monitor.decode.ids import FORMULA, NO_IDS
from monitor.flink import sql
from monitor.flink.sql import matches, quote, text, when, without

_POSITION = r"(#[0-9]+)*\z"
_NO_ID = "|".join(map(re.escape, sorted(NO_IDS)))
# Any other id is in normal form.
_SUSPECT = rf"^([^.=+'{{:A-F]*+.|(true|false|-?[0-9]+e-?[0-9]+|\s*(?i:{_NO_ID})\s*)\z)"
_UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_JSON_FLOAT = r"^-?[0-9]+([.][0-9]+|([.][0-9]+)?[eE][+-]?[0-9]{1,3})\z"
_TEXT_FLOAT = (
    r"(?i)^-?((0|[1-9][0-9]*)[.]0+|[1-9]([.,][0-9]+)?e[+][0-9]{1,3}|[1-9][.][0-9]+e([7-9]|1[0-9]))\z"
)
_BASE64_DIGITS = ascii_uppercase + ascii_lowercase + digits + "+/"


def preparations(written: str) -> dict[str, str]:
    """The columns that `normal_form` reads. They are NULL for most ids, which then cost one search."""
    plain = without(written, f"^'+(?={FORMULA})")
    is_guarded = matches(plain, f'^="[^"]*"{_POSITION}')
    bare = f"""CASE WHEN {is_guarded} THEN REPLACE(SUBSTRING({plain}, 2), '"', '') ELSE {plain} END"""
    is_base64 = matches(written, f"^[0-9A-Za-z+/]{{21}}[AQgw]=={_POSITION}")
    return {
        "id_bare": when(matches(written, _SUSPECT), bare),
        "id_hex": when(f"POSITION('==' IN {written}) = 23", when(is_base64, _hex_of_base64(written))),
    }


def normal_form(written: str, path: str) -> str:
    """Empty for what is no id, or has lost digits."""
    stem = without("id_bare", r"(#[0-9]+)+\z")
    position = f"SUBSTRING(id_bare, CHAR_LENGTH({stem}) + 1)"
    spans = ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12))
    dashed = " || '-' || ".join(f"SUBSTRING(id_hex, {start}, {width})" for start, width in spans)
    is_uuid = matches("id_bare", f"(?i)^(urn:uuid:|[{{])?{_UUID}[}}]?{_POSITION}")
    unquoted = sql.is_unquoted(path)
    return f"""\
CASE WHEN id_bare IS NULL THEN {written}
WHEN {sql.is_marker(sql.trimmed("id_bare"), NO_IDS)} THEN ''
WHEN id_hex IS NOT NULL THEN {dashed} || {position}
WHEN {is_uuid} THEN LOWER({without("id_bare", "(?i)urn:uuid:|[{}]")})
WHEN id_bare IN ('true', 'false') AND {unquoted} THEN ''
WHEN {matches("id_bare", _JSON_FLOAT)} AND {unquoted} THEN {_whole_number("id_bare", "FALSE")}
WHEN {matches(stem, _TEXT_FLOAT)}
  THEN COALESCE(NULLIF({_whole_number(stem, _is_shortened(stem))}, '') || {position}, '')
ELSE id_bare END"""


def _whole_number(number: str, is_shortened: str) -> str:
    """A float without its point and exponent, if it is whole."""
    size = f"ABS(TRY_CAST(REPLACE({number}, ',', '.') AS DOUBLE))"
    exact = f"TRY_CAST({number} AS DECIMAL(38, 18))"
    is_float = f"{matches(number, '[.](0|000000)$')} AND CAST({size} AS BIGINT) = ABS({exact})"
    return f"""\
CASE WHEN {size} > {2**53}e0 AND ({matches(number, "[eE]")} OR {is_float}) THEN ''
  WHEN {size} >= 1e11 AND {is_shortened} THEN ''
  WHEN {exact} = FLOOR({exact}) THEN {text(f"CAST({exact} AS DECIMAL(38, 0))")}
  ELSE {without(number, "[.]0+$")} END"""


def _is_shortened(number: str) -> str:
    """Flink respells a JSON number, so this can be told only of text."""
    shown = f"CHAR_LENGTH({without(number, '[eE].*|[-.,]')})"
    exponent = f"TRY_CAST({without(number, '.*[+]')} AS INT)"
    return f"{matches(number, 'E[+]|[.,][0-9]{5}e[+]')} AND {shown} <= {exponent}"


def _hex_of_base64(written: str) -> str:
    """Flink's own functions would take the bytes for UTF-8. Two digits of base 64 are three of base 16."""

    def digit(place: int) -> str:
        return f"(POSITION(SUBSTRING({written}, {place}, 1) IN {quote(_BASE64_DIGITS)}) - 1)"

    triples = (f"LPAD(HEX({digit(place)} * 64 + {digit(place + 1)}), 3, '0')" for place in range(1, 22, 2))
    return f"LOWER(CONCAT({', '.join(triples)}))"
