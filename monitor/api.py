"""The functions for notebooks and pipelines. Import them from `monitor`."""

import difflib
import html
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypedDict, Unpack

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import inspect
from numpy.typing import ArrayLike
from pydantic import BaseModel
from rich.console import Console

from monitor.comparing import compare_source
from monitor.config import Config, load_task
from monitor.config.fleet import chosen
from monitor.config.loading import overridden
from monitor.engine.join.offline import OfflineJoin
from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.notebook import as_inputs, is_array, is_two_column_matrix, stacked
from monitor.options import OPTIONS, config_overrides, worded_for_python
from monitor.outputs.outcomes import outcome_rows
from monitor.outputs.page import render_page
from monitor.outputs.report import build_report, report_json
from monitor.outputs.report.comparison import DEFAULT_MARGIN, DEFAULT_METRIC, Comparison, Question, is_bounded
from monitor.outputs.report.model import Report
from monitor.outputs.report.periods import Bounds, parse_bounds
from monitor.outputs.status import Status
from monitor.outputs.terminal import print_report
from monitor.replay import FileSource, parse_as_of, replay_source
from monitor.sampling import sample_source

__all__ = ["Comparison", "Evaluation", "compare", "evaluate", "sample"]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data = str | os.PathLike[str] | ArrowStream | Mapping[str, Any] | Sequence[Any] | ArrayLike
Settings = str | os.PathLike[str] | Mapping[str, Any] | Config
Time = str | int | float | date
ClassName = str | int | float | bool


class Keywords(TypedDict, total=False):
    """The types of `OPTIONS`, for type checkers. None is the same as leaving one out."""

    id: str | Iterable[str] | None
    time: str | None
    prediction: str | None
    score: str | None
    model: str | None
    version_field: str | None
    label: str | None
    label_id: str | Iterable[str] | None
    label_time: str | None
    weight: str | ArrayLike | None
    score_is: str | None
    date_order: str | None
    segments: str | Iterable[str] | None
    positive: ClassName | Iterable[ClassName] | None
    negative: ClassName | Iterable[ClassName] | None
    classes: Iterable[ClassName] | None
    aliases: Mapping[ClassName, ClassName] | None
    ignore_labels: ClassName | Iterable[ClassName] | None
    multilabel: bool | None
    threshold: float | Mapping[str, float] | None
    wait: str | timedelta | None
    as_of: Time | None
    start: Time | timedelta | None
    end: Time | timedelta | None
    task: str | None


_SCALARS: dict[type, Any] = {
    inspect.BoolType: pa.bool_(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.StrType: pa.string(),
}


class Evaluation:
    """What `evaluate` returns. It holds no open file, and each method returns a new object.

    Printed, or as the last value of a notebook's cell, it shows what `monitor replay` prints.
    """

    def __init__(self, status: Status, job: Callable[[], "_Job"]) -> None:
        self._status, self._report, self._job = status, build_report(status), job

    def to_dict(self) -> dict[str, Any]:
        """What `monitor replay --json` prints."""
        return msgspec.json.decode(report_json(self._report), type=dict[str, Any])

    def table(self, name: str) -> pa.Table:
        """One of the report's lists. Its columns and their types are the same whatever the data.

        `outcomes` is the joined rows, for which the inputs are read again, so they must not have changed.
        """
        if name == "outcomes":
            with _keywords_in_errors():
                return self._outcomes()
        lists = {field.name: field.type for field in _arrow_type(inspect.type_info(Report))}
        lists = {key: type_.value_type for key, type_ in lists.items() if pa.types.is_list(type_)}
        if name not in lists:
            raise InputError(f"the report has no list {name!r}; its lists are {', '.join(lists)}, outcomes")
        rows = pa.array(msgspec.json.decode(msgspec.json.encode(getattr(self._report, name))), lists[name])
        return pa.Table.from_struct_array(rows) if pa.types.is_struct(rows.type) else pa.table({name: rows})

    def _outcomes(self) -> pa.Table:
        job, tables = self._job(), []
        if not job.source.rereadable:
            raise InputError("`outcomes` reads the inputs again, so evaluate a table or a file, not a stream")

        def read(join: OfflineJoin, snapshot: Snapshot) -> None:
            tables.append(outcome_rows(join, snapshot).read_all())

        again = build_report(job.replay(read))
        if any(
            getattr(again, part) != getattr(self._report, part) for part in ("events", "series", "curves")
        ):
            raise InputError("the inputs have changed since they were evaluated; call `evaluate` again")
        return tables[0]

    def to_html(self) -> str:
        """The interactive page, as one document."""
        return render_page(self._status, self._report).decode()

    def __repr__(self) -> str:
        text = io.StringIO()
        print_report(self._report, Console(file=text, color_system=None, force_jupyter=False))
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        """Without scripts, so that it survives in a notebook that is shared or not trusted."""
        return f'<pre style="white-space: pre; overflow-x: auto">{html.escape(repr(self))}</pre>'


def evaluate(
    predictions: Data,
    labels: Data | Sequence[Data] | None = None,
    config: Settings | None = None,
    **keywords: Unpack[Keywords],
) -> Evaluation:
    """Runs `monitor replay` over files, tables or arrays, and returns its report.

    `predictions` and `labels` are paths, or tables with `__arrow_c_stream__`, such as pandas and polars
    frames. Leave `labels` out if each row has its label, or list one for each of the config's sources.
    Both may also be arrays or lists, such as what `predict` or `predict_proba` returns and the true classes.
    `config` is a path, a dict or a `Config`. The keywords override it, and are `replay`'s flags, as in
    `score="p"`, `label="y"` and `segments=["country"]`; `start` and `end` bound the period.
    `task` names one of the config's `tasks`.

    Raises `InputError` for bad input. A bad row is only counted, under `events.rejected`, and logged.
    """
    with _keywords_in_errors():
        reusable = {name: list(one) if isinstance(one, Iterator) else one for name, one in keywords.items()}
        job = partial(_job, predictions, labels, config, reusable)
        return Evaluation(job().replay(), job)


def compare(
    predictions: Data,
    labels: Data | Sequence[Data] | None = None,
    config: Settings | None = None,
    *,
    baseline: str,
    candidate: str,
    metric: str = DEFAULT_METRIC,
    margin: float = DEFAULT_MARGIN,
    each: str | None = None,
    **keywords: Unpack[Keywords],
) -> Comparison:
    """Runs `monitor compare`: is the candidate's `metric` at most `margin` below the baseline's?

    Each model is named as MODEL or MODEL:VERSION. `each` names a column, whose every value gets a verdict.
    With an array of labels, `predictions` may be a dict with an array under each model's name.
    The other arguments are those of `evaluate`.
    Raises `InputError` for bad input or an unknown model, and never for a verdict.
    """
    with _keywords_in_errors():
        models = str(baseline), str(candidate)
        settings, source, as_of, bounds = _job(predictions, labels, config, keywords, models)
        question = Question(*models, metric, margin, each)
        return compare_source(settings, source, question, bounds, as_of=as_of)


def sample(
    predictions: Data,
    labels: Data | Sequence[Data] | None = None,
    config: Settings | None = None,
    *,
    budget: int,
    seed: int | None = None,
    **keywords: Unpack[Keywords],
) -> pa.Table:
    """Runs `monitor sample`: about `budget` unlabelled predictions, chosen to tell the most if reviewed.

    `weight` is 1 over each one's chance of being chosen. With a `label` column added, `evaluate` takes the
    table as its labels. The other arguments are those of `evaluate`, but there need be no labels.
    """
    with _keywords_in_errors():
        settings, source, as_of, bounds = _job(predictions, labels, config, keywords, needs_labels=False)
        return sample_source(settings, source, budget, bounds, seed=seed, as_of=as_of)


@contextmanager
def _keywords_in_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(worded_for_python(str(error))) from None


def _read_options(config: Settings | None, keywords: Mapping[str, Any]) -> tuple[Config, int | None, Bounds]:
    """The config with the keywords laid over it, the time `as_of`, and the period."""
    _refuse_unknown(keywords)
    given = {name: _plain(value) for name, value in keywords.items() if value is not None}
    as_of, start, end = (str(given[name]) if name in given else None for name in ("as_of", "start", "end"))
    task = str(given["task"]) if "task" in given else None
    return (
        _config(config, task, config_overrides(given)),
        parse_as_of(as_of),
        parse_bounds(start, end, prefix="--"),
    )


def _binary_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], list[Any] | None]:
    """For `predict_proba` of two classes: the keywords of a binary task, and the classes in their order."""
    given = {name: value for name, value in keywords.items() if value is not None}
    classes = _plain(given.get("classes"))
    if not isinstance(classes, list) or len(classes) != 2 or given.get("multilabel"):
        return given, None
    del given["classes"]
    sides: dict[str, Any] = {
        side: _plain(given.pop(side)) for side in ("negative", "positive") if side in given
    }
    negative, positive = classes
    if sides.get("positive") in (negative, [negative]) or sides.get("negative") in (positive, [positive]):
        negative, positive = positive, negative
    for side, name in (("negative", negative), ("positive", positive)):
        if sides.get(side, name) not in (name, [name]):
            raise InputError(f"--{side} must name one of the two --classes")
    return given | {"negative": negative, "positive": positive}, classes


class _Job(NamedTuple):
    config: Config
    source: FileSource
    as_of: int | None
    bounds: Bounds

    def replay(self, read_rows: Callable[[OfflineJoin, Snapshot], None] | None = None) -> Status:
        period = self.bounds if is_bounded(self.bounds) else None
        return replay_source(
            self.config, self.source, self.as_of, inspect=read_rows, period=period, keep_ids=bool(read_rows)
        )


def _job(
    predictions: Any,
    labels: Any,
    config: Any,
    keywords: Any,
    models: Sequence[str] = (),
    *,
    needs_labels: bool = True,
) -> _Job:
    """`predictions` may have an array under each of `models`."""
    by_model = {}
    if models and is_array(labels) and isinstance(predictions, Mapping) and predictions.keys() >= set(models):
        by_model = {model: predictions[model] for model in models}
    classes = None
    if any(map(is_two_column_matrix, [predictions, *by_model.values()])):
        keywords, classes = _binary_keywords(keywords)
    weight = keywords["weight"] if is_array(keywords.get("weight")) else None
    if weight is not None:
        keywords = {**keywords, "weight": "weight"}
    settings, as_of, bounds = _read_options(config, keywords)
    if by_model:
        arrays = {
            settings.label_sources[0].fields.label: labels,
            **({} if weight is None else {"weight": weight}),
        }
        predictions, labels = stacked(settings, by_model, arrays, classes)
        weight = None
    settings, scored, labelled = as_inputs(settings, predictions, labels, weight, classes)
    return _Job(settings, FileSource(scored, labelled, needs_labels=needs_labels), as_of, bounds)


def _refuse_unknown(keywords: Iterable[str]) -> None:
    known = [option.keyword for option in OPTIONS]
    for name in keywords:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f"did you mean `{close[0]}`?" if close else f"the keywords are {', '.join(known)}"
            raise InputError(f"unknown keyword `{name}`; {advice}")


def _config(config: object, task: str | None, overrides: dict[str, Any]) -> Config:
    if isinstance(config, Config):
        chosen([config.name], task)
        return overridden(config, overrides) if overrides else config
    if isinstance(config, str | os.PathLike):
        return load_task(Path(config).expanduser(), task, overrides)
    if isinstance(config, Mapping | None):
        return load_task(_plain(config), task, overrides)
    raise InputError(f"config: expected a path, a dict or a Config, but got {type(config).__name__}")


def _plain(value: Any) -> Any:
    """As a config file would hold it. Classes often come as an array, such as a model's `classes_`."""
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.floating):
        return float(str(value))  # widened, the float32 nearest to 0.29 would be under 0.29
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | BaseModel):
        return [_plain(item) for item in value]
    return value


def _arrow_type(info: inspect.Type) -> Any:
    match info:
        case inspect.StructType(fields=fields) | inspect.DataclassType(fields=fields):
            return pa.struct([(field.encode_name, _arrow_type(field.type)) for field in fields])
        case inspect.ListType(item_type=item) | inspect.TupleType(item_types=(item, *_)):
            return pa.list_(_arrow_type(item))
        case inspect.DictType(key_type=key, value_type=value):
            return pa.map_(_arrow_type(key), _arrow_type(value))
        case inspect.UnionType(types=types):
            [present] = (one for one in types if not isinstance(one, inspect.NoneType))
            return _arrow_type(present)
    return _SCALARS[type(info)]
