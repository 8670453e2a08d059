"""The config's top level, and the checks that span its sections."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, TypeAdapter, WrapValidator, model_validator

from monitor.config.base import MAX_DURATION, Duration, OneOrMore, Ratio, Section, Text, as_list
from monitor.config.classes import LabelSpace, canonical
from monitor.config.kafka import Kafka, SchemaRegistry
from monitor.config.outputs import AlertLabels, PageSection, TradeoffSection, Web
from monitor.config.rules import DEFAULT_RULES, Accepted, Rule, named
from monitor.config.streams import (
    SENT_WEIGHT,
    LabelSources,
    LabelStream,
    PredictionStream,
    Topic,
    check_constant,
    check_id_parts,
    check_items,
)
from monitor.units import DAY, MAX_AHEAD, SECOND, parse_duration

MAX_CLASSES = 1000
MAX_MULTILABEL_CLASSES = 100
MAX_TOPICS = 32  # an event's place has five bits for its topic
DEFAULT_THRESHOLD = 0.5
DEFAULT_MAX_SERIES, MAX_SERIES = 1000, 50_000
MAX_CLASS_SERIES = 250_000  # each is a row of every window in the report


class Join(Section):
    wait: Duration = DAY
    """How far apart the timestamps of a prediction and its label may be. A replay has no limit unless set."""
    grace: Duration = DAY
    """How long after its own timestamp an event may arrive and surely count. Unless set, `wait`."""
    settle: Literal["on_label", "after_wait"] = "on_label"
    """When an outcome enters the windows: once labelled, or `wait` after its prediction."""
    unlabelled: Literal["ignore", "negative", "served"] = "ignore"
    """What no label means: unknown, negative, or rightly predicted. The last two imply `after_wait`."""
    serving_model: Text | None = None
    """Under `served`, the model that users saw. Otherwise, an id's first."""
    deltas_topic: Topic | None = None
    """Read a Flink job's results, not the two streams."""

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "flink_state_format" in given:
            raise ValueError(
                "remove `flink_state_format`: there is one Flink job now, and a running one keeps its own SQL"
            )
        implied = {"grace": given["wait"]} if "wait" in given else {}
        silence_counts = given.get("unlabelled", "ignore") != "ignore"
        if silence_counts and given.get("settle") in (None, "on_label"):
            # A label is known to be missing only once the wait is over.
            given = given | {"settle": "after_wait"}
        return implied | given

    @model_validator(mode="after")
    def _serving_model_is_used(self) -> Self:
        if self.serving_model and self.unlabelled != "served":
            raise ValueError("`serving_model` goes with `unlabelled: served`")
        return self

    @property
    def needs_wait(self) -> bool:
        """Whether a replay applies `wait`. It holds all its rows, so by default no label is too late."""
        return "wait" in self.model_fields_set or self.settle == "after_wait"

    @property
    def retention(self) -> int:
        """How long events are stored.

        A new event can change a prediction a `wait` away, whose outcome rests on rows two waits further off.
        """
        return 3 * self.wait + self.grace

    @property
    def lead_in(self) -> int:
        """How much earlier than an outcome the records that decide it may have been produced."""
        return 3 * self.wait + MAX_AHEAD


class HistorySection(Section):
    by_minute: Duration = 7 * DAY
    """How long counts by the minute are kept."""
    by_hour: Duration = 90 * DAY
    """The same by the hour. The default grows to `join.wait` plus 35d."""


def _window(name: str) -> str:
    if not SECOND <= parse_duration(name) <= MAX_DURATION:
        raise ValueError("a window lies between 1s and 3650d")
    return name


_RATIO: TypeAdapter[float] = TypeAdapter(Ratio, config={"allow_inf_nan": False})
_RATIOS = TypeAdapter(dict[Text, Ratio], config={"allow_inf_nan": False})


def _one_or_by_class(given: Any, _: object) -> float | dict[str, float]:
    return _RATIOS.validate_python(given) if isinstance(given, dict) else _RATIO.validate_python(given)


class ProcessConfig(Section):
    """The keys that belong to the process: where it reads, and how it serves."""

    kafka: Kafka = Kafka()
    """How to reach Kafka."""
    schema_registry: SchemaRegistry | None = None
    """Reads Avro, Protobuf and JSON Schema."""
    web: Web = Web()
    """The web server."""


class TaskConfig(Section):
    """The keys of one classifier: how its events are read, joined, counted and alerted on."""

    name: Text = "classifier"
    """Names the task, and any unnamed model."""
    predictions: PredictionStream = PredictionStream()
    """Where predictions come from."""
    labels: LabelSources = LabelStream()
    """One source, or a list of up to 8."""
    positive: OneOrMore[Text] = Field(default=("1",), min_length=1)
    """The values that mean positive."""
    negative: OneOrMore[Text] = Field(default=("0",), min_length=1)
    """The values that mean negative. Any other label is rejected."""
    classes: OneOrMore[Text] = Field(default=(), max_length=MAX_CLASSES)
    """Listing classes makes the task multiclass."""
    multilabel: bool = False
    """An event may have several of up to 100 `classes`."""
    aliases: dict[Text, Text] = Field(default_factory=dict, max_length=10 * MAX_CLASSES)
    """Second names, as in `{LABEL_0: cat}`."""
    ignore_labels: OneOrMore[Text] = Field(default=(), max_length=100)
    """Labels that mean unlabelled."""
    unknown_classes: Literal["count", "reject"] = "count"
    """Whether unlisted classes count as `__other__`."""
    threshold: Annotated[Ratio | dict[Text, Ratio], WrapValidator(_one_or_by_class)] = DEFAULT_THRESHOLD
    """The lowest positive score, where no class is given. A multi-label task may give one per class."""
    segments: OneOrMore[Text] = Field(default=(), max_length=8)
    """Prediction fields to break metrics down by."""
    sample: float = Field(default=1.0, gt=0, le=1)
    """The share of ids to keep."""
    join: Join = Join()
    """How predictions meet their labels."""
    windows: OneOrMore[Annotated[Text, AfterValidator(_window)]] = Field(
        default=("5m", "1h", "24h"), max_length=12
    )
    """Rolling windows, from 1s, besides `all`."""
    history: HistorySection = HistorySection()
    """How far back a period may reach."""
    max_series: int = Field(default=DEFAULT_MAX_SERIES, ge=1, le=MAX_SERIES)
    """How many combinations of model, version and segment are kept apart."""
    alerts: tuple[Rule, ...] = Field(default=DEFAULT_RULES, max_length=100)
    """A list of rules. By default, a 0.02 drop in precision or recall, and a twofold flag rate change."""
    alert_labels: AlertLabels = Field(default_factory=dict)
    """Routing labels for every alert. Names that metrics use are refused."""
    accepted: tuple[Accepted, ...] = Field(default=(), max_length=1000)
    """A list of times from which a new level is normal."""
    tradeoff: TradeoffSection = TradeoffSection()
    """Goals for threshold advice."""
    page: PageSection = PageSection()
    """What the web page shows."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_follow_the_classes(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        implied: dict[str, Any] = {}
        class_count = len(as_list(given.get("classes", ())))
        if class_count * DEFAULT_MAX_SERIES > MAX_CLASS_SERIES:
            implied["max_series"] = max(1, MAX_CLASS_SERIES // class_count)
        positive = [canonical(str(value)) for value in as_list(given.get("positive", ()))]
        if positive == ["0"]:
            implied["negative"] = ("1",)
        return implied | given

    @cached_property
    def label_space(self) -> LabelSpace:
        return self._label_space(self.aliases)

    def _label_space(self, aliases: dict[str, str], earlier: Sequence[str] = ()) -> LabelSpace:
        spellings: list[Sequence[str]] = [(name,) for name in self.classes] or [self.negative, self.positive]
        return LabelSpace(
            spellings, binary=not self.classes, multilabel=self.multilabel, earlier=earlier, aliases=aliases
        )

    @cached_property
    def earlier_topics(self) -> tuple[str, ...]:
        """The topics that the stored state has read. Only `continuing` sets any."""
        return ()

    def continuing(self, class_names: Sequence[str], topic_order: Sequence[str]) -> Self:
        """This config over stored state, whose rows hold the numbers of classes and topics."""
        copy = self.model_copy()
        vars(copy).update(
            label_space=self._label_space(self.aliases, class_names),
            earlier_topics=tuple(topic_order),
        )
        return copy

    @cached_property
    def window_lengths(self) -> dict[str, int]:
        return {name: parse_duration(name) for name in self.windows}

    @property
    def label_sources(self) -> tuple[LabelStream, ...]:
        return self.labels if isinstance(self.labels, tuple) else (self.labels,)

    def label_key(self, source: int) -> str:
        """What messages call one of `label_sources`."""
        return f"labels[{source}]" if isinstance(self.labels, tuple) else "labels"

    @property
    def label_names(self) -> list[str]:
        """What metrics call each of `label_sources`: its topics, and a number if those repeat."""
        topics = [",".join(source.topic) for source in self.label_sources]
        repeats = (topics[:place].count(name) for place, name in enumerate(topics))
        return [f"{name} ({n + 1})" if n else name for name, n in zip(topics, repeats, strict=True)]

    @property
    def label_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(topic for source in self.label_sources for topic in source.topic))

    @property
    def weighted(self) -> bool:
        return bool(self.predictions.fields.weight) or self.labels_are_weighted

    @property
    def labels_are_weighted(self) -> bool:
        named = any(source.fields.weight for source in self.label_sources if not source.is_proxy)
        return named or self.has_sent_weights

    def label_weight_path(self, source: int) -> str | None:
        section = self.label_sources[source]
        # Where silence is a label, a sample's weights would count the unreviewed predictions twice.
        reads_sent = self.join.unlabelled == "ignore" and not section.is_proxy
        return section.fields.weight or (SENT_WEIGHT if reads_sent else None)

    @cached_property
    def has_sent_weights(self) -> bool:
        """Whether labels have come with weights, though no field was named for them."""
        return False

    def with_sent_weights(self) -> Self:
        copy = self.model_copy()
        vars(copy).update(has_sent_weights=True)
        return copy

    def threshold_of(self, index: int) -> float:
        """The threshold of the class with this index in `label_space`."""
        if not isinstance(self.threshold, dict):
            return self.threshold
        given = (value for name, value in self.threshold.items() if self.label_space.index(name) == index)
        return next(given, DEFAULT_THRESHOLD)

    @property
    def stream_topics(self) -> list[str]:
        return sorted({*self.predictions.topic, *self.label_topics})

    @property
    def topic_order(self) -> list[str]:
        """Orders events with equal times. A topic that the stored state has read keeps its place."""
        return list(dict.fromkeys((*self.earlier_topics, *self.stream_topics)))

    @property
    def topics(self) -> list[str]:
        """The topics that the service reads."""
        raw = dict.fromkeys((*self.predictions.topic, *self.label_topics))
        return [self.join.deltas_topic] if self.join.deltas_topic else list(raw)

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return named(self.alerts)

    @model_validator(mode="after")
    def _classes_are_sound(self) -> Self:
        if self.multilabel and not self.classes:
            raise ValueError("multilabel: list the task's `classes` (--classes)")
        if self.multilabel and len(self.classes) > MAX_MULTILABEL_CLASSES:
            raise ValueError(f"classes: a multi-label task may have at most {MAX_MULTILABEL_CLASSES}")
        if len(self.classes) == 1 and not self.multilabel:
            raise ValueError("classes: list at least two, or use `positive` and `negative`")
        if self.classes and (self.positive, self.negative) != (("1",), ("0",)):
            raise ValueError("classes: set either `classes`, or `positive` and `negative`")
        if self.classes and not self.multilabel and self.join.unlabelled == "negative":
            raise ValueError("join.unlabelled: a multiclass task has no negative class")
        if "negative" not in self.model_fields_set and not all(canonical(p).isdigit() for p in self.positive):
            raise ValueError("negative: set it with `positive`; no other value is ever taken as negative")
        if len(self.classes) * self.max_series > MAX_CLASS_SERIES:
            most = MAX_CLASS_SERIES // len(self.classes)
            raise ValueError(f"max_series: with {len(self.classes)} classes it may be at most {most}")
        return self

    @model_validator(mode="after")
    def _each_value_names_one_class(self) -> Self:
        """Checked without the aliases first, so that the message blames the right key."""
        try:
            self._label_space({})
        except ValueError as error:
            raise ValueError(f"{'classes' if self.classes else 'positive, negative'}: {error}") from None
        try:
            _ = self.label_space
        except ValueError as error:
            raise ValueError(f"aliases: {error}") from None
        return self

    @model_validator(mode="after")
    def _thresholds_name_classes(self) -> Self:
        if not isinstance(self.threshold, dict):
            return self
        if not self.multilabel:
            raise ValueError("threshold: a map by class needs `multilabel: true`; give one number")
        if unknown := [name for name in self.threshold if self.label_space.index(name) is None]:
            raise ValueError(f"threshold: {unknown[0]!r} is not in `classes`")
        if len(set(map(self.label_space.index, self.threshold))) < len(self.threshold):
            raise ValueError("threshold: a class is named twice")
        return self

    @model_validator(mode="after")
    def _confidence_has_two_sides(self) -> Self:
        if self.predictions.score_is != "confidence":
            return self
        if self.classes:
            raise ValueError(
                "predictions.score_is: `confidence` is for a binary task; remove it or `classes`"
            )
        if self.predictions.fields.probabilities:
            raise ValueError(
                "predictions.score_is: probabilities take the score's place; "
                "remove `confidence` or `predictions.fields.probabilities`"
            )
        return self

    @model_validator(mode="after")
    def _streams_are_sound(self) -> Self:
        check_items("predictions", self.predictions, self.segments)
        for number, source in enumerate(self.label_sources):
            check_items(self.label_key(number), source, ())
            check_id_parts(self.label_key(number), source, self.predictions)
            check_constant(self.label_key(number), source, self.label_space)
            if source in self.label_sources[:number]:
                raise ValueError(f"{self.label_key(number)}: this source is listed twice")
        if all(source.is_proxy for source in self.label_sources):
            raise ValueError("labels: a proxy only narrows what true labels tell, so list a source of those")
        if len(self.stream_topics) > MAX_TOPICS:
            raise ValueError(f"labels: predictions and labels may have at most {MAX_TOPICS} topics in all")
        return self

    @model_validator(mode="after")
    def _deltas_topic_is_usable(self) -> Self:
        if self.join.deltas_topic in self.stream_topics:
            raise ValueError("join.deltas_topic: the job would write into its own input; name another topic")
        if self.join.deltas_topic and self.multilabel:
            raise ValueError("join.deltas_topic: its records carry one class each; remove it or `multilabel`")
        return self

    @model_validator(mode="after")
    def _lists_have_no_repeats(self) -> Self:
        if len(set(self.window_lengths.values())) < len(self.windows):
            raise ValueError("windows: two have the same length")
        if len(set(self.segments)) < len(self.segments):
            raise ValueError("segments: a field is listed twice")
        return self

    @model_validator(mode="after")
    def _rules_are_in_scope(self) -> Self:
        for index, rule in enumerate(self.rules.values()):
            if (
                rule.class_ is not None
                and self.label_space.index(rule.class_) not in self.label_space.reported
            ):
                raise ValueError(f"alerts[{index}].class: {rule.class_!r} is not a class that has figures")
            if unknown := sorted(rule.segment.keys() - set(self.segments)):
                raise ValueError(f"alerts[{index}].segment: list {unknown[0]!r} under `segments`")
        return self


class Config(TaskConfig, ProcessConfig):
    """A whole config file. It never changes, and refuses unknown keys."""
