"""The alerts about the monitor and its streams."""

from functools import partial

from tests.rules.promtool import Case, firing, healthy, life, series

warning = partial(firing, severity="warning")

DOWN = firing("Task mail: no monitor answers scrapes, so a fall in quality would go unseen.")
down = partial(Case, "ClassifierMonitorDown")
absent = partial(Case, "ClassifierMonitorAbsent")
REACHABLE = [
    down(
        "fires until a monitor of that task is back",
        [*healthy(0, 2), *healthy(task="other"), *healthy(60, 70, instance="b:1")],
        {4: [], 5: DOWN, 59: DOWN, 60: []},
    ),
    down("a quick restart", [*healthy(0, 2), *healthy(5, 30, instance="b:1")], {4: [], 5: [], 20: []}),
    down("one of two is enough", [*healthy(0, 2), *healthy(instance="b:1")], {10: []}),
    absent(
        "never scraped",
        healthy(15, 20),
        {9: [], 10: firing("These rules are loaded, but no monitor is scraped.", task=""), 15: []},
    ),
    absent("a monitor that went down pages once", healthy(0, 2), {60: []}),
]

BEHIND = "Task mail: the monitor has not caught up with Kafka, so quality rules are held."
stalled = partial(Case, "ClassifierClockStalled")
STALLED = [
    stalled(
        "never reached Kafka",
        [series(name, "0x9") for name in ("caught_up", "clock_timestamp_seconds", "kafka_connected")],
        {2: [], 3: firing(BEHIND + " The brokers do not answer, or a topic is missing.")},
    ),
    stalled(
        "behind, then down, then caught up",
        [
            series("build_info", life(1, 0, 5)),
            series("caught_up", life(0, 0, 5)),
            series("clock_timestamp_seconds", life("0+50", 0, 5)),
            *(series("kafka_lag_records", life(600, 0, 5), partition=number) for number in "01"),
            *healthy(20, 30, instance="b:1"),
        ],
        {
            3: firing(
                BEHIND + " Its figures stand at 1970-01-01 00:02:30 +0000 UTC. It has 1200 records to read."
            ),
            19: firing(BEHIND),
            20: [],
        },
    ),
    stalled(
        "a hung loop",
        [series("caught_up", "1x20"), series("clock_timestamp_seconds", "60x20")],
        {6: [], 7: firing(BEHIND + " Its figures stand at 1970-01-01 00:01:00 +0000 UTC.")},
    ),
    stalled("one of two is enough", [*healthy(), series("caught_up", "0x20", instance="b:1")], {10: []}),
    stalled("a monitor that went down pages once", healthy(0, 2), {minute: [] for minute in range(12)}),
]


def stuck(values, **labels):
    return [series("kafka_stalled_offset", values, topic="labels", partition="3", **labels)]


def stuck_at(offset):
    text = f"Task mail: Kafka cannot serve topic labels, partition 3, offset {offset}. "
    return firing(text + "Reading is stuck there, so quality rules are held.", topic="labels", partition="3")


def feed_hold(values, **labels):
    return [series("feed_hold_until_timestamp_seconds", values, stream="labels", reason="future", **labels)]


def lost(ending=" If no more are lost, the hold ends by 1970-01-01 01:00:00 +0000 UTC."):
    text = "Task mail: enough labels were rejected or lost, as future, to explain a change in the model's "
    text += "figures, so the rules that they affect are held. Mend the feed."
    return firing(text + ending, stream="labels", reason="future")


partition = partial(Case, "ClassifierPartitionStalled")
STALLED += [
    partition(
        "fires once for two monitors, with every digit",
        [*stuck(life(123456789012, 0, 9)), *stuck(life(123456789012, 0, 9), instance="b:1")],
        {1: [], 2: stuck_at(123456789012), 12: []},
    ),
    partition(
        "at offset 0, through a restart", stuck("0x5 stale 0x5"), dict.fromkeys((5, 6, 7), stuck_at(0))
    ),
    stalled(
        "a stalled partition pages once",
        [series("caught_up", "0x30"), *stuck(life(5, 1, 10))],
        {10: [], 20: firing(BEHIND)},
    ),
    stalled(
        "it stays if it came first",
        [series("caught_up", "0x30"), *stuck(life(5, 9, 30))],
        {20: firing(BEHIND)},
    ),
    Case(
        "ClassifierEventsLost",
        "outlasts a restart, and ends with the hold",
        [
            *healthy(0, 5),
            *feed_hold(life(3600, 2, 5)),
            *healthy(9, 30, instance="b:1"),
            *feed_hold(life(3600, 9, 12), instance="b:1"),
        ],
        {1: [], 2: lost(), 7: lost(""), 12: lost(), 13: []},
    ),
]


def silence_cases(stream, other):
    def events(last, limit="300x20", stream=stream, **labels):
        return [
            series("last_event_timestamp_seconds", last, stream=stream, **labels),
            series("max_silence_seconds", limit, stream=stream, **labels),
        ]

    case = partial(Case, f"Classifier{stream.title()}Silent")
    head = f"Task mail: no {stream} have been accepted"
    since = f"{head} since 1970-01-01 00:01:00 +0000 UTC; {stream}.max_silence is 5m 0s."
    silent = firing(since)
    sources = [series("label_source_silent", f"{n}x20", source=name) for n, name in enumerate(("a", "b"))]
    return [
        case(
            "names a silent label source",
            [*healthy(), *events("60x20"), *sources],
            {7: firing(since + " Silent sources: b.") if stream == "labels" else silent},
        ),
        case(
            "fires once for two monitors, and resolves",
            [*healthy(), *events("60x9 600"), *healthy(instance="b"), *events("60x9 600", instance="b")],
            {6: [], 7: silent, 10: []},
        ),
        case("the other stream", [*healthy(), *events("0+60x20"), *events("0x20", stream=other)], {15: []}),
        case(
            "a lull in a backlog",
            [series("caught_up", "0x20"), series("clock_timestamp_seconds", "0+50x20"), *events("0x20")],
            {15: []},
        ),
        case(
            "outlasts a restart",
            [*healthy(0, 8), *events(life(60, 0, 8), life(300, 0, 8))],
            {8: silent, 30: firing(head + ".")},
        ),
    ]


def rejected(events, late, malformed="0x60", **labels):
    labels["stream"] = "labels"
    reasons = {"late": late, "malformed": malformed, "bad_id": "0x60"}
    return [
        series("events_total", events, **labels),
        *(series("rejected_events_total", values, reason=name, **labels) for name, values in reasons.items()),
    ]


def unmatched(events, waiting, expired, stream="labels"):
    named = {"events_total": events, "waiting_events": waiting, "expired_events_total": expired}
    return [series(name, values, stream=stream) for name, values in named.items()]


def started(at):
    return series("process_start_time_seconds", f"{at}x90", task="")


def gaps(values, at):
    return [series("kafka_gaps_total", values, cause="offsets_gone"), started(at)]


REJECTED = "Task mail: 10% of labels were rejected in the last 15 minutes, as late, malformed."
UNMATCHED = warning("Task mail: 50% of the last hour's labels match no prediction.")
FOLDED = warning(
    "Task mail: there are more models, versions and segments than max_series. "
    "About 600 predictions of the last hour were counted under __other__."
)
GAP = warning(
    "Task mail: records were gone from Kafka before they were read (offsets_gone). "
    "The figures leave them out.",
    cause="offsets_gone",
)
LEFT_OUT = warning(
    "Task mail: there are too many series to export, so dashboards lack some. The monitor's page has all."
)
BIASED = warning(
    "Task mail: the labelled predictions are no fair sample, so the counted metrics are off. "
    "The monitor's page has the estimates, and says what to do."
)


def warned(code, values):
    return [series("label_warning", values, code=code)]


biased = partial(Case, "ClassifierLabelsBiased")
rejects = partial(Case, "ClassifierRejectsHigh")
labels = partial(Case, "ClassifierLabelsUnmatched")
overflow = partial(Case, "ClassifierSeriesOverflow")
gap = partial(Case, "ClassifierKafkaGap")
LOSSES = [
    rejects(
        "fires once for two monitors",
        [each for at in "ab" for each in rejected("0+100x60", "0+6x60", "0+4x60", instance=at)],
        {20: warning(REJECTED, stream="labels")},
    ),
    rejects("a small share", rejected("0+1000x60", "0+40x60"), {20: []}),
    rejects("a handful", rejected("0x9 3x50", "0x9 3x50"), {20: []}),
    labels("before any has expired", unmatched("0+10x90", "0+5x90", "0x90"), {80: UNMATCHED}),
    labels("as they expire", unmatched("0+10x90", "7200x90", "0+5x90"), {80: UNMATCHED}),
    labels("old ones expire", unmatched("0+10x90", "900-5x90", "0+5x90"), {80: []}),
    labels("a small share", unmatched("0+100x90", "0+10x90", "0x90"), {80: []}),
    labels("a handful", unmatched("0x9 9x80", "0x9 9x80", "0x90"), {40: []}),
    labels("unlabelled predictions", unmatched("0+10x90", "0+9x90", "0+1x90", "predictions"), {80: []}),
    labels(
        "the report warns, of too few for the share",
        [*unmatched("0x90", "0x90", "0x90"), *warned("labels_unmatched", "1x29 0x9")],
        {14: [], 15: warning("Task mail: most recent labels match no prediction."), 30: []},
    ),
    labels(
        "the share and the report give one alert",
        [*unmatched("0+10x90", "0+5x90", "0x90"), *warned("labels_unmatched", "1x90")],
        {80: UNMATCHED},
    ),
    biased(
        "outlasts a restart, until a weight is set",
        [series("caught_up", "1x20 stale _x8 1x9"), *warned("biased_labels", "1x20 stale _x8 0x9")],
        {14: [], 15: BIASED, 29: BIASED, 30: []},
    ),
    biased("another warning", [*healthy(), *warned("labels_unmatched", "1x30")], {30: []}),
    overflow(
        "while it folds",
        [series("folded_predictions_total", "0x9 0+10x70 700x70")],
        {9: [], 75: FOLDED, 145: []},
    ),
    gap("while running", gaps("0x9 1x80", -9000), {9: [], 10: GAP, 75: []}),
    gap("before the first scrape", gaps("1x90", 0), {0: GAP, 59: GAP, 61: []}),
    gap(
        "one before a restart, and one as it starts",
        gaps("1x150", "-9000x69 4200"),
        {69: [], 70: GAP, 131: []},
    ),
    gap("an old one, in a process that is newly scraped", gaps("1x90", -9000), {0: [], 30: []}),
    rejects(
        "all before the first scrape",
        [*rejected("1000x60", "60x60", "40x60"), started(0)],
        {5: warning(REJECTED, stream="labels"), 16: []},
    ),
    labels(
        "expired before the first scrape", [*unmatched("90x90", "0x90", "45x90"), started(0)], {20: UNMATCHED}
    ),
    overflow(
        "before the first scrape",
        [series("folded_predictions_total", "600x90"), started(0)],
        {0: FOLDED, 61: []},
    ),
    Case(
        "ClassifierMetricsLeftOut",
        "until all fit",
        [series("series_left_out", "0 7x20 0")],
        {15: [], 16: LEFT_OUT, 22: []},
    ),
]

REFUSED = warning("Task mail: the old config is still in use, and a restart would fail. The log says why.")
DAMAGED = warning("Task mail: damaged state was set aside. The log says what may be missing.")
UPKEEP = [
    Case(
        "ClassifierReloadFailed",
        "until a reload works",
        [series("config_last_reload_successful", "1 0x8 1")],
        {5: [], 6: REFUSED, 10: []},
    ),
    Case(
        "ClassifierStateDamaged",
        "until its folder is deleted",
        [series("damaged_states", "0 1x8 0")],
        {0: [], 1: DAMAGED, 10: []},
    ),
]

UNUSED = warning(
    "Task mail: rule typo matches no series, so it cannot fire. "
    "Compare its model, version, class and segment with the traffic.",
    rule="typo",
)


def targets(values, **labels):
    return [series("rule_targets", values, rule="typo", **labels)]


def traffic(last=600, window="5m", **labels):
    return [series("window_predictions", life(9, 0, last), window=window, predicted="0", **labels)]


unused = partial(Case, "ClassifierRuleMatchesNothing")
UNUSED_RULES = [
    unused(
        "outlasts a lull, until the rule has a series",
        [*healthy(), *traffic(20), *targets("0x29 1x9"), series("rule_targets", "2x40", rule="sound")],
        {14: [], 15: UNUSED, 29: UNUSED, 30: []},
    ),
    unused(
        "outlasts a restart, until the rule is deleted",
        [
            *healthy(0, 20),
            *traffic(20),
            *targets(life(0, 0, 20)),
            *healthy(30, 50, instance="b:1"),
            *targets(life(0, 30, 35), instance="b:1"),
        ],
        {25: UNUSED, 35: UNUSED, 36: []},
    ),
    unused(
        "a task without recent traffic",
        [*healthy(), *traffic(window="all"), *traffic(task="other"), *targets("0x30")],
        {30: []},
    ),
    unused("a rebuild under way", [series("caught_up", "0x30"), *traffic(), *targets("0x30")], {30: []}),
    unused(
        "one of two monitors has its series",
        [*healthy(), *traffic(), *targets("0x30"), *targets("1x30", instance="b:1")],
        {30: []},
    ),
]

SLID_RULE = {"rule": "recall_drop", "metric": "recall", "model": "spam", "version": "v1"}
SLID = warning(
    "Task mail: the usual recall of spam was 0.810, and has fallen too slowly for rule recall_drop to fire.",
    **SLID_RULE,
)
SLIDES = [
    Case(
        "ClassifierBaselineSlid",
        "until its level is accepted",
        [*healthy(), series("alert_baseline_slid_from_ratio", life(0.81, 0, 20), **SLID_RULE)],
        {14: [], 15: SLID, 22: []},
    )
]

PIPELINE = [
    *REACHABLE,
    *STALLED,
    *silence_cases("predictions", "labels"),
    *silence_cases("labels", "predictions"),
    *LOSSES,
    *UPKEEP,
    *UNUSED_RULES,
    *SLIDES,
]
