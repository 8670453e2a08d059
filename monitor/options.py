"""The options of a replay. Each is a flag on the command line, a keyword in Python, and often config keys."""

import re
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any, NamedTuple

DATE_ORDERS = ("day_first", "month_first")


class Option(NamedTuple):
    keyword: str
    flag: str
    keys: tuple[str, ...]  # the dotted config keys that it overrides
    help: str | None
    parsing: Mapping[str, Any]  # further arguments for argparse


def _column(keyword: str, help: str, *keys: str) -> Option:
    return Option(keyword, f"--{keyword.replace('_', '-')}", keys, help, {"metavar": "COLUMN"})


def _id(keyword: str, help: str, *keys: str) -> Option:
    option = _column(keyword, f"{help}; repeat it for an id of several columns", *keys)
    return option._replace(parsing={"action": "append", **option.parsing})


def _classes(keyword: str) -> Option:
    parsing = {"action": "extend", "type": lambda text: text.split(","), "metavar": "A,B"}
    return Option(keyword, f"--{keyword}", (keyword,), None, parsing)


class _AddAlias(Action):
    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        alias, _, name = values.rpartition("=")
        if not alias or not name:
            parser.error("--alias: expected NAME=CLASS, such as LABEL_0=cat")
        setattr(namespace, self.dest, {**(getattr(namespace, self.dest, None) or {}), alias: name})


TASK = Option("task", "--task", (), "which of the config's `tasks`", {"metavar": "NAME"})
AS_OF = Option("as_of", "--as-of", (), "end the replay here, and leave later events out", {"metavar": "TIME"})
PERIOD = (
    Option("start", "--from", (), "its first instant", {"metavar": "TIME"}),
    Option("end", "--to", (), "the first instant after it", {"metavar": "TIME", "dest": "stop"}),
)
# Where two options set one key, the later one here wins.
COLUMNS = (
    _id("id", "the id, in both files", "predictions.fields.id", "labels.fields.id"),
    _column("time", "the event's time, in both files", "predictions.fields.time", "labels.fields.time"),
    _column("prediction", "the class that was served", "predictions.fields.prediction"),
    _column("score", "the score, from 0 to 1", "predictions.fields.score"),
    _column("model", "the model's name", "predictions.fields.model"),
    _column("version_field", "the model's version", "predictions.fields.version"),
    _column("label", "the true class", "labels.fields.label"),
    _id("label_id", "the label's id, where it differs from --id", "labels.fields.id"),
    _column("label_time", "the label's time, where it differs from --time", "labels.fields.time"),
    _column("weight", "the label's weight, such as 1 / its chance of being sampled", "labels.fields.weight"),
    Option(
        "segments",
        "--segment",
        ("segments",),
        "break the metrics down by this",
        {"action": "append", "metavar": "COLUMN"},
    ),
)
VALUES = (
    Option(
        "score_is",
        "--score-is",
        ("predictions.score_is",),
        "the positive class's probability (default), or the confidence in the predicted class",
        {"choices": ("probability", "confidence")},
    ),
    Option(
        "date_order",
        "--date-order",
        ("predictions.date_order", "labels.date_order"),
        "how to read 01/02/2025, in both files",
        {"choices": DATE_ORDERS},
    ),
)
CLASSES_AND_JOIN = (
    _classes("positive"),
    _classes("negative"),
    _classes("classes"),
    Option(
        "aliases",
        "--alias",
        ("aliases",),
        "a second name for a class, such as LABEL_0=cat; repeat it for others",
        {"action": _AddAlias, "metavar": "NAME=CLASS"},
    ),
    Option(
        "ignore_labels",
        "--ignore-label",
        ("ignore_labels",),
        "a label that means unlabelled, such as -100; repeat it for others",
        {"action": "append", "metavar": "VALUE"},
    ),
    Option(
        "multilabel",
        "--multilabel",
        ("multilabel",),
        "each value is a list of classes",
        {"action": "store_const", "const": True},
    ),
    Option("threshold", "--threshold", ("threshold",), "default: 0.5", {"metavar": "SCORE"}),
    Option(
        "wait",
        "--wait",
        ("join.wait",),
        "how far a label may be from its prediction; a replay has no limit by default",
        {"metavar": "DURATION"},
    ),
)
OPTIONS = (*COLUMNS, *VALUES, *CLASSES_AND_JOIN, AS_OF, *PERIOD, TASK)


def config_overrides(given: Mapping[str, Any]) -> dict[str, Any]:
    """The tree of config keys that these values, by keyword, set. None sets nothing."""
    tree: dict[str, Any] = {}
    for option in OPTIONS:
        if given.get(option.keyword) is None:
            continue
        for key in option.keys:
            *sections, last = key.split(".")
            branch = tree
            for section in sections:
                branch = branch.setdefault(section, {})
            branch[last] = given[option.keyword]
    return tree


def worded_for_python(message: str) -> str:
    """Messages name options by their flags. A user's own text is quoted in them, and so is left alone."""
    keywords = {option.flag: f"`{option.keyword}=`" for option in OPTIONS}
    words = re.split(r"""(`[^`]*`|(?<!\w)'[^']*'|[\s(),:;])""", message)
    return "".join(keywords.get(word, word) for word in words)
