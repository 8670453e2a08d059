"""What sampled records hold, whatever fields the config expects."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from monitor.config.classes import canonical
from monitor.config.streams import ITEM, IdPath, StreamSection, id_paths
from monitor.decode import Intake
from monitor.decode.categories import NEVER_NAMES
from monitor.decode.columns import Column, Field, FieldKind, RowBatch, as_list
from monitor.decode.id_parts import IdForm
from monitor.decode.json_rows import parse_object
from monitor.decode.json_values import embedded, follow_all, unwrap_all
from monitor.decode.parsing import HEADER, KEY, is_encoded, read_keys
from monitor.decode.selection import RowSelector
from monitor.decode.values import as_text, bytes_text
from monitor.events import Records, Stream

_MOST_PATHS = 200
_LONGEST_PATH = 256
_DEEPEST = 8
_LIST_ITEMS = 3
_ROWS_WALKED = 300
_WHOLE_ITEM = Field(ITEM, FieldKind.NESTED)
_PLAIN_IDS = IdForm()


class Survey:
    """Reads any path from some records, through the decoder's own parser and selection of rows.

    It has a row for each JSON object, or each of its `items`, that passes the section's `where`.
    """

    def __init__(
        self, batches: Sequence[Records], section: StreamSection, id_form: IdForm = _PLAIN_IDS
    ) -> None:
        self._section, self._id_form = section, id_form
        self._bodies: list[dict[str, Any]] = []
        self._keys: list[bytes | None] = []
        self._headers: list[dict[str, bytes | None]] = []
        positions, times = [], []
        for records in batches:
            for position, value in enumerate(records.values):
                with suppress(ValueError, RecursionError):  # `check_accepted` tells of these
                    self._bodies.append(parse_object(value or b""))
                    self._keys.append(records.keys[position] if records.keys else None)
                    self._headers.append(dict(records.headers[position] if records.headers else ()))
                    positions.append(position)
                    times.append(records.timestamps[position])
        self._columns: dict[Field, list[Any]] = {}
        self._records = self._select([_WHOLE_ITEM])
        self.positions = [positions[record] for record in self._records]  # of each row's record in its batch
        self.record_times = [times[record] for record in self._records]

    def __len__(self) -> int:
        return len(self._records)

    def column(self, path: str, kind: FieldKind = FieldKind.CATEGORY) -> list[Any]:
        field = Field(path, kind)
        if field not in self._columns:
            self._select([field])
        return self._columns[field]

    def ids(self, path: IdPath) -> list[str]:
        """As the decoder spells them, and empty where there is none."""
        return self._id_form.read([self.column(part, FieldKind.ID) for part in id_paths(path)])

    def values(self, path: str) -> list[Any]:
        """The scalars at a path, without the null markers that can mean nothing else."""
        scalars = (v for v in self.column(path) if v is not None and not isinstance(v, dict | list))
        return [v for v in scalars if not isinstance(v, str) or v.strip().lower() not in NEVER_NAMES]

    def texts(self, path: str) -> Counter[str]:
        return Counter((as_text(value) or "").strip() for value in self.values(path))

    def categories(self, path: str) -> Counter[str]:
        """Each value under its commonest spelling."""
        names: dict[str, str] = {}
        merged: Counter[str] = Counter()
        for text, count in self.texts(path).most_common():
            merged[names.setdefault(canonical(text), text)] += count
        return merged

    @cached_property
    def paths(self) -> list[str]:
        """The paths at which most rows hold a scalar."""
        return [path for path in self.all_paths if 2 * len(self.values(path)) > len(self)]

    @cached_property
    def all_paths(self) -> list[str]:
        """Commonest first."""
        seen: Counter[str] = Counter()
        for row in range(0, len(self), len(self) // _ROWS_WALKED + 1):
            record, item = self._records[row], self._columns[_WHOLE_ITEM][row]
            for start, value in (
                (ITEM, item),
                ("", self._bodies[record]),
                (KEY, bytes_text(self._keys[record])),
            ):
                seen.update(start + path for path in islice(_leaves(value, "", 0), _MOST_PATHS))
            seen.update(HEADER + name for name in self._headers[record])
        common = [path for path, _ in seen.most_common(_MOST_PATHS) if 0 < len(path) <= _LONGEST_PATH]
        # All at once, so that items are split only once.
        self._select([Field(path, FieldKind.CATEGORY) for path in common])
        return common

    def _select(self, fields: Collection[Field]) -> list[int]:
        """Keeps each field's column, and returns the number of each row's record."""
        selector = RowSelector(self._section, fields, Stream.LABELS, Intake())
        columns: dict[Field, Column] = {field: self._read(field) for field in selector.fields}
        rows = selector.select(RowBatch(columns, np.arange(len(self._bodies)), "record {}".format))
        for field in fields:
            self._columns[field] = as_list(rows.columns.get(field, [None] * len(rows)))
        records: list[int] = rows.place.tolist()
        return records

    def _read(self, field: Field) -> list[Any]:
        if field.path.startswith(KEY):
            values = read_keys(self._keys, field.path.removeprefix(KEY), field.kind)
            # A registry decodes keys only once the config reads them. Until then, their bytes may match.
            return [
                bytes_text(key) if field.path == KEY and is_encoded(key) else value
                for key, value in zip(self._keys, values, strict=True)
            ]
        if field.path.startswith(HEADER):
            name = field.path.removeprefix(HEADER).strip()
            return [bytes_text(headers.get(name)) for headers in self._headers]
        return unwrap_all(follow_all(self._bodies, field.path), field.kind)


def _leaves(value: Any, path: str, depth: int) -> Iterator[str]:
    if type(value) is str and value.startswith(("{", "[")):
        value = embedded(value) or value
    if not isinstance(value, dict | list):
        if value is not None:
            yield path
    elif depth < _DEEPEST:
        for step, item in value.items() if isinstance(value, dict) else enumerate(value[:_LIST_ITEMS]):
            yield from _leaves(item, f"{path}.{step}" if path else str(step), depth + 1)
