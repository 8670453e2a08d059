"""The alerts about the model: its quality, its flag rate, and that it flags nothing."""

from functools import partial

from tests.rules.promtool import Case, firing, healthy, life, series

RULE = {"rule": "precision_drop", "metric": "precision", "model": "spam", "version": "v2", "class": "1"}
FLAG_RULE = RULE | {"rule": "flag_rate_change", "metric": "flag_rate"}
HEAD = "Model spam, version v2, class 1 (task mail, rule precision_drop): "
SAID = "what the monitor says."
UNCHECKED = " at the last check. The alert stays open until the monitor can check again."
LINK = "https://ml.example/spam/#incident=a1"
LOW = firing(HEAD + SAID, **RULE)
HELD = firing(HEAD + "precision was too low" + UNCHECKED, **RULE)


def verdict(first, last, said=SAID, severity="critical", onset=0, url="", **labels):
    """What a monitor exports of an alert that fires from minute `first` to minute `last`."""

    def add(metric, value, **more):
        return series(f"alert_{metric}", life(value, first, last), **RULE | labels | more)

    return [
        add("firing", 1, severity=severity),
        add("onset_timestamp_seconds", 1767225600 + onset),
        add("incident_info", 1, incident="a1", url=url),
        *([add("description_info", 1, description=said)] if said else []),
    ]


def flag_verdict(first, last, **more):
    return verdict(first, last, **FLAG_RULE | {"severity": "warning"} | more)


def passing(first, last, **labels):
    return series("alert_firing", life(0, first, last), severity="critical", **RULE | labels)


def in_segment(alerts, segment):
    [(description, labels, _)] = alerts
    return firing(description.replace(" (task", f", segment {segment} (task"), **labels, segment=segment)


def described(text, values):
    return series("alert_description_info", values, description=text, **RULE)


IN_FRANCE = in_segment(firing(HEAD + "lower.", **RULE), "country=FR")
quality = partial(Case, "ClassifierQualityLow")
QUALITY = [
    quality(
        "fires and resolves",
        [*healthy(), passing(0, 2), *verdict(3, 5), passing(6, 9, instance="b:1")],
        {2: [], 3: LOW, 5: LOW, 6: []},
    ),
    quality(
        "with no version and its own severity",
        [*healthy(), *verdict(0, 5, severity="warning", version="")],
        {1: firing(HEAD.replace(" version v2,", "") + SAID, "warning", **RULE | {"version": ""})},
    ),
    quality(
        "the text and link are those of the monitor that saw it first",
        [
            *healthy(),
            *healthy(instance="0:1"),
            *verdict(0, 2, url=LINK),
            *verdict(0, 2, "another text.", onset=60, url="https://a.example/#incident=b2", instance="0:1"),
        ],
        {1: firing(HEAD + SAID, link=LINK, **RULE)},
    ),
    quality(
        "outlasts a long outage and a new instance label",
        [
            *healthy(0, 5),
            *healthy(0, 100, task="other"),
            *verdict(0, 5),
            *healthy(90, 100, instance="b:1"),
            *verdict(90, 95, instance="b:1"),
        ],
        {5: LOW, 6: HELD, 89: HELD, 90: LOW, 95: LOW, 96: []},
    ),
    quality(
        "outlasts a rebuild from Kafka",
        [*verdict(0, 2), series("alerts_held", "0 0 0 1 1 0"), series("build_info", "1x5")],
        {4: HELD, 5: []},
    ),
    quality(
        "has a link until the monitor is down",
        [*healthy(0, 2), *verdict(0, 2, url=LINK)],
        {1: firing(HEAD + SAID, link=LINK, **RULE), 3: HELD},
    ),
    quality(
        "keeps its labels as the text changes, and forgets one that lingers",
        [
            *healthy(),
            *verdict(0, 5, said=None),
            # With no stale marker, as when a series ends while Prometheus restarts.
            described("b.", "1 1"),
            described("c.", "_ _ 1"),
            described("a.", "_ _ _ 1"),
        ],
        {minute: firing(HEAD + text, **RULE) for minute, text in {1: "b.", 2: "c.", 3: "a."}.items()},
    ),
    quality("a flag rate is not quality", [*healthy(), *flag_verdict(0, 2)], {1: []}),
    quality(
        "each segment has its own alert and text",
        [
            *healthy(),
            *verdict(0, 2, segment="country=DE"),
            *verdict(0, 4, "lower.", segment="country=FR"),
            passing(0, 4, segment="country=US"),
        ],
        {2: in_segment(LOW, "country=DE") + IN_FRANCE, 3: IN_FRANCE},
    ),
    quality(
        "segments stay apart while the monitor is down",
        [*healthy(0, 2), *verdict(0, 2, segment="country=DE"), *verdict(0, 2, segment="country=FR")],
        {9: in_segment(HELD, "country=DE") + in_segment(HELD, "country=FR")},
    ),
    quality("a retired version resolves", [*healthy(), *verdict(0, 2)], {2: LOW, 3: []}),
    quality(
        "resolves only after the alert that mutes it",
        [*healthy(0, 2), *verdict(0, 2), *healthy(10, 20, instance="b:1"), passing(10, 20, instance="b:1")],
        {10: HELD, 11: []},
    ),
]


def changed(text, severity="warning", link=""):
    head = "Model spam, version v2, class 1 (task mail, rule flag_rate_change): "
    return firing(head + text, severity, link, **FLAG_RULE)


ROSE = changed(SAID)
STILL = changed("the flag rate was outside its limits" + UNCHECKED)
flag_rate = partial(Case, "ClassifierFlagRateChanged")
FLAG_RATE = [
    flag_rate("fires and resolves", [*healthy(), *flag_verdict(3, 5)], {2: [], 3: ROSE, 6: []}),
    flag_rate(
        "with its own severity and a link",
        [*healthy(), *flag_verdict(0, 2, severity="critical", url=LINK)],
        {1: changed(SAID, "critical", LINK)},
    ),
    flag_rate("quality is not a flag rate", [*healthy(), *verdict(0, 2)], {1: []}),
    flag_rate(
        "outlasts an outage, and resolves only after the alert that mutes it",
        [*healthy(0, 2), *flag_verdict(0, 2), *healthy(40, 60, instance="b:1")],
        {2: ROSE, 3: STILL, 40: STILL, 41: []},
    ),
    flag_rate(
        "outlasts a rebuild from Kafka",
        [*flag_verdict(0, 2), series("caught_up", "1 1 1 0 1"), series("build_info", "1x5")],
        {3: STILL, 4: []},
    ),
    flag_rate(
        "fires and resolves while labels are silent and quality rules are held",
        [
            *(series(name, "1x20") for name in ("build_info", "caught_up", "alerts_held")),
            series("clock_timestamp_seconds", "0+60x20"),
            series("last_event_timestamp_seconds", "0x20", stream="labels"),
            series("max_silence_seconds", "60x20", stream="labels"),
            *flag_verdict(5, 9),
        ],
        {4: [], 5: ROSE, 10: []},
    ),
]


def missing(values, **labels):
    return series("alert_missing_flags", values, **FLAG_RULE | labels)


STOPPED = "Model spam, version v2, class 1 (task mail): the model has stopped predicting this class."
EXPECTED = STOPPED + " Its usual share would have given about 60 flags, and there are none."
stopped = partial(firing, model="spam", version="v2", **{"class": "1"})
flagging = partial(Case, "ClassifierStoppedFlagging")
FLAGGING = [
    flagging(
        "fires, outlasts a lull, and resolves at a flag",
        [*healthy(), missing("60x9 0x4 stale")],
        {4: [], 5: stopped(EXPECTED), 14: stopped(STOPPED), 15: []},
    ),
    flagging("a few missing flags are no evidence", [*healthy(), missing("40x20")], {10: []}),
    flagging(
        "a second monitor or rule adds no evidence",
        [*healthy(), missing("40x20"), missing("40x20", instance="b:1"), missing("40x20", rule="other")],
        {10: []},
    ),
    flagging("outlasts an outage", [*healthy(0, 6), missing(life(60, 0, 6))], {12: stopped(STOPPED)}),
]
