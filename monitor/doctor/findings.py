"""What the doctor makes: findings and a config. They are printed as one YAML document."""

import copy
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import yaml
from pydantic import BaseModel, SecretStr

from monitor.config import Config, load_config
from monitor.config.loading import Tree
from monitor.config.streams import IdPath, LabelStream, PredictionStream
from monitor.decode.id_parts import IdForm
from monitor.decode.values import show
from monitor.doctor.survey import Survey
from monitor.errors import InputError
from monitor.events import Records, Stream
from monitor.units import DAY, HOUR, MINUTE, SECOND

TOLERATED = 0.01  # a share of events that any real stream may lose
_WIDTH = 100


class Level(StrEnum):
    FAULT = "FAULT"
    FIXED = "FIXED"
    UNSURE = "UNSURE"
    NOTE = "NOTE"


class Finding(NamedTuple):
    """`seen` is the evidence, and `advice` what was set in the draft or is left for the user to do."""

    level: Level
    title: str
    seen: str
    advice: str = ""


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}"


def tally(counts: Counter[str], most: int = 8) -> str:
    listed = ", ".join(f"{show(value)} ({count:,})" for value, count in counts.most_common(most))
    return listed + (f" and {len(counts) - most:,} more" if len(counts) > most else "")


def roughly(duration: float) -> str:
    units = ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"))
    length, unit = next((pair for pair in units if duration >= 2 * pair[0]), (SECOND, "s"))
    return f"{round(duration / length, 1):g}{unit}"


def size(count: float) -> str:
    units = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"))
    length, unit = next((pair for pair in units if count >= pair[0]), (1e3, "kB"))
    return f"{count / length:,.1f} {unit}"


def render(findings: Sequence[Finding], tree: Tree, withheld: Sequence[str]) -> str:
    counts = Counter(finding.level for finding in findings)
    faults = counts[Level.FAULT]
    summary = f"{faults or 'no'} fault{'' if faults == 1 else 's'} found"
    if counts[Level.FIXED]:
        summary = f"{counts[Level.FIXED]} fixed below, {summary.removesuffix(' found')} left"
    doubt = ", and not everything could be checked" if counts[Level.UNSURE] else ""
    lines = [f"# monitor doctor: {summary}{doubt}."]
    if withheld:
        seen = f"These may hold secrets, and are left out below: {', '.join(withheld)}."
        advice = (
            "Supply them again, from the environment or by their `_file` keys, before you use this config."
        )
        findings = [*findings, Finding(Level.NOTE, "Secrets must still be supplied", seen, advice)]
    for finding in sorted(findings, key=lambda finding: list(Level).index(finding.level)):
        lines += ["#", f"# {finding.level} {_printable(finding.title)}"]
        lines += [*_comment(finding.seen), *_comment(finding.advice)]
    # Escaping all but ASCII keeps values whole, whatever they hold and whatever the terminal's encoding.
    config = yaml.safe_dump(tree, sort_keys=False, width=1 << 20)
    return "\n".join(lines) + "\n\n" + config


def _comment(text: str) -> Iterator[str]:
    for line in textwrap.wrap(_printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False):
        yield f"#   {line}"


def _printable(text: str) -> str:
    """YAML has five line breaks, any of which would end the comment, and refuses control characters."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


def without_secrets(tree: Tree, model: BaseModel, prefix: str = "") -> tuple[Tree, list[str]]:
    """The tree to print, and the dotted keys left out. The config's types say which are secret."""
    kept: Tree = {}
    withheld: list[str] = []
    for key, value in tree.items():
        parsed: Any = getattr(model, key, None)
        if isinstance(parsed, SecretStr):
            withheld.append(prefix + key)
            if prefix + key == "web.token":
                kept[key] = str(parsed)  # a mask, which the service refuses; with no key, it would run open
        elif isinstance(parsed, dict) and any(isinstance(one, SecretStr) for one in parsed.values()):
            withheld += [f"{prefix}{key}.{name}" for name in value]
        elif isinstance(parsed, BaseModel) and isinstance(value, dict):  # `labels` may be a list of one
            kept[key], more = without_secrets(value, parsed, f"{prefix}{key}.")
            withheld += more
        else:
            kept[key] = value
    return kept, withheld


class Draft:
    """The config being proposed: the user's own keys, and the doctor's edits.

    It is valid after every edit. Keys under `labels` are those of the label source numbered `source`.
    """

    def __init__(self, tree: Tree, config: Config) -> None:
        self.tree = tree
        self.config = config
        self.source = 0
        self._given = tree
        self._edits: list[str] = []  # the sentence that `edit` returned for each change that it made

    @property
    def labels(self) -> LabelStream:
        return self.config.label_sources[self.source]

    def narrowed(self, config: Config) -> Config:
        """That config, with only the current source of labels."""
        return config.model_copy(update={"labels": config.label_sources[self.source]})

    def section(self, stream: Stream) -> PredictionStream | LabelStream:
        return self.config.predictions if stream is Stream.PREDICTIONS else self.labels

    def survey(self, stream: Stream, batches: Sequence[Records]) -> Survey:
        section = self.section(stream)
        return Survey(batches, section, IdForm.of(self.config, section))

    def id_path(self, stream: Stream) -> IdPath:
        return self.section(stream).fields.id

    def path(self, stream: Stream, field: str) -> str:
        return str(getattr(self.section(stream).fields, field))

    @property
    def paired(self) -> bool:
        """Whether each record holds both sides."""
        predictions, labels = self.config.predictions, self.labels
        return set(predictions.topic) == set(labels.topic) and predictions.where == labels.where

    def given(self, key: str) -> bool:
        """Whether the user set this dotted key."""
        branch: Any = self._given
        for step in key.split("."):
            branch = self._chosen(step, branch.get(step)) if isinstance(branch, dict) else None
        return branch is not None

    def edit(self, changes: Mapping[str, Any]) -> str:
        """Set dotted keys, or remove them with None, and say so. An invalid edit is not made."""
        tree = copy.deepcopy(self.tree)
        for key, value in changes.items():
            *sections, last = key.split(".")
            branch = tree
            for section in sections:
                branch = self._chosen(section, branch.setdefault(section, {}))
            if value is None:
                branch.pop(last, None)
            else:
                branch[last] = value
        spelled = " and ".join(
            f"`{key}: {_spelled(value)}`" for key, value in changes.items() if value is not None
        )
        try:
            self.config = load_config(None, tree, environ={})
        except InputError as error:
            return f"It needs {spelled}, which is not set below, since it is refused ({error})."
        self.tree = tree
        self._edits.append(f"Set below: {spelled}.")
        return self._edits[-1]

    def settled(self, finding: Finding) -> Finding:
        """A fault whose advice is an edit that was made is no fault of the proposed config."""
        fixed = finding.level is Level.FAULT and finding.advice.startswith(tuple(self._edits))
        return finding._replace(level=Level.FIXED) if fixed else finding

    def _chosen(self, key: str, value: Any) -> Any:
        return value[self.source] if key == "labels" and isinstance(value, list) else value


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_spelled(one)}' for key, one in value.items())}}}"
    if not isinstance(value, list):
        return str(value)
    return f"[{', '.join(value[:8])}{', ...' if len(value) > 8 else ''}]"
