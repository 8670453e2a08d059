// One incident: what moved, where, since when and what to do, and before against during.

const ACTIONS = {
  new_version: "Compare the versions side by side, and roll back if the old one was better.",
  unanswered: "Look for timeouts, errors and a changed output format. The log has examples of the answers.",
  mix: "Find out why the traffic moved. The model does as well as it did in each segment.",
  flags_more: "Check the model's threshold, its features and their sources.",
  flags_less: "Check the model's threshold, its features and their sources.",
  positives_up: "Look at the traffic: figures move with the share of positives even when the model is sound.",
  positives_down: "Look at the traffic: figures move with the share of positives even when the model is sound.",
  negatives_up: "Find out where the added negative cases come from.",
  coverage_up: "Check which predictions get labels: the sample may have changed, and not the model.",
  coverage_down: "Check which predictions get labels: the sample may have changed, and not the model.",
  unknown: "Read a few of the mistakes below, with their labels.",
};

// A live page whose address chooses nothing opens on the incident that fires.
function openOnIncident(page) {
  const [first] = incidentsOf(page, page.firing);
  if (page.live && !location.hash && first?.during) choice.incident = first.alerts[0].id;
}

function drawIncident(shown) {
  const { page, incident } = shown;
  if (!show("incident", incident)) return;
  const { alert, whole: { before, during }, window: { period } } = incident;
  const [was, is] = [before[alert.metric], during[alert.metric]];
  const summary = incidentsOf(page, [...page.firing, ...page.resolved]).find(({ alerts }) => alerts[0].id === alert.id);
  const alerts = summary?.alerts ?? [alert];
  const figure = (value) => ratioBeside(value, [limitOf(alert)]);
  const change = alerts.length === 1 && is !== null && [was !== null && ` from ${figure(was)}`, ` to ${figure(is)}`];
  fill("incident-title", whatMoved(alerts), change, ` for ${subjectText(alert, page)}`);
  fill("incident-exit", (!summary || alert.resolved_at) && closer()); // one that fires has it on its card
  const answers = [["Where", whereText(incident, page)], ["When", whenText(alert, page)], ["Why", causeLine(alert, page)], ["What to do", actions(shown)]];
  fill("incident-answers", answers.map(([question, answer]) => [h("dt", question), h("dd", answer)]));
  fill("incident-charted", `${metricName(alert)} around the incident`);
  drawTimeline("incident", {
    page, metric: alert.metric, slots: incident.slots, points: rowsOf(incident.timeline), floors: [limitOf(alert)], spells: [period],
  });
  fill("incident-change", beforeAndDuring(before, during, summary?.now, alerts));
  fill("incident-periods",
    period[0] < period[1] ? `During: ${between(period)}. ` : "History no longer holds this incident's outcomes. ",
    incident.before[0] < incident.before[1] ? `Before: ${between(incident.before)}` : "Nothing is stored from before it",
    incident.before_is_pooled && ", over all versions of the model", ".",
    summary?.now && ` Now: the ${page.silence ? "predictions made" : "labels that came"} ${nowTimes(summary, page)}.`,
    (before.unsettled || during.unsettled) && ` A dash marks what is too early to count, since ${whyUnsettled(page)}.`);
  drawChanges(incident, page);
}

function whereText({ alert }, page) {
  const parts = alert.segments.map(({ segment, share }) => `${segmentName(segment)} (${Math.round(100 * share)}% of the change)`);
  if (parts.length) return h("b", parts.join("; "));
  return page.segment_fields.length ? "No segment stands out." : withCode("The config names no `segments`, so it cannot be narrowed down.");
}

// The predictions' times and the alert's are told apart: with slow labels, a rule fires after the fall is over.
function whenText(alert, page) {
  const lasted = alert.ended_at && ` to ${minute(alert.ended_at)} (${duration(Date.parse(alert.ended_at) - Date.parse(alert.began_at))})`;
  const afterwards = alert.ended_at && Date.parse(alert.ended_at) < Date.parse(alert.fired_at);
  return [
    `It ${alert.resolved_at || lasted ? "affected" : "affects"} the predictions made from about ${minute(alert.began_at)}`, lasted || " on",
    `. The rule ${alert.rule} fired ${afterwards ? "afterwards, once it had the evidence, " : ""}at ${when(alert.fired_at, page, alert.began_at)}`,
    alert.resolved_at ? `, and resolved at ${when(alert.resolved_at, page, alert.began_at)}: ${RESOLUTIONS[alert.resolution] ?? "over"}.` : ", and still fires.",
  ];
}

function actions({ page, unsettled, ofClass: { curve }, incident: { alert } }) {
  const first = alert.segments.length > 0 && !alert.causes.includes("mix") && `Find out what changed in ${segmentName(alert.segments[0].segment)}.`;
  const steps = present([first, ...new Set(alert.causes.map((cause) => ACTIONS[cause]))]).join(" ");
  // The curve is the whole model's, so it cannot speak for a rule on one segment.
  if (!curve || unsettled || !["precision", "recall"].includes(alert.metric) || segmentName(alert.segment)) return steps;
  const [edge, other] = [edgeFor(page, curve, alert.metric, alert.floor), alert.metric === "precision" ? "recall" : "precision"];
  if (edge === undefined) return `${steps} No threshold would reliably have brought ${alert.metric} back to its alert limit of ${ratio(alert.floor)}.`;
  return [
    `${steps} During the incident, `, chooser({ threshold: page.edges[edge] }, `a threshold of ${score(page.edges[edge])}`),
    ` would have held ${alert.metric} at its alert limit of ${ratio(alert.floor)}, with ${other} at ${ratio(choiceAt(page, curve, edge)[other])}.`,
  ];
}

function beforeAndDuring(before, during, now, alerts) {
  const change = (name, key, better) => {
    const write = (value) => ratioBeside(value, alerts.filter(({ metric }) => metric === key).map(limitOf));
    return [name, ...compared(before[key], during[key], write, better), ...(now ? [write(now[key])] : [])];
  };
  return table(["Figure", "Before", "During", "Change", ...(now ? ["Now"] : [])], [
    ...Object.entries(METRICS).map(([metric, name]) => change(name, metric, 1)),
    change(during.weighted ? "Flag rate, by count" : "Flag rate", "flag_rate", 0),
    change("Labelled positive", "positive_rate", 0),
    ["Outcomes", amount(before, totalOf), amount(during, totalOf), "", ...(now ? [amount(now, totalOf)] : [])],
  ]);
}

function drawChanges({ alert, whole, segments, breakdowns }, page) {
  const { metric } = alert;
  if (whole.during.unsettled && !holdsUnsettled(page, metric)) return fill("incident-segments");
  const size = (row) => (metric === "flag_rate" || whole.during.unsettled ? row.predictions : totalOf(weightsOf(row)));
  const share = (row, all) => (size(all) ? `${Math.round((100 * size(row)) / size(all))}%` : "–");
  const card = (title, changes, name) => {
    const rows = changes.map(({ segment, before, during }) => segmentRow(segment, name(segment), [
      ...compared(before[metric], during[metric], ratio, metric === "flag_rate" ? 0 : 1),
      `${share(before, whole.before)} → ${share(during, whole.during)}`,
    ]));
    return h("section.card.half", h("h2", title), h("div.scroll", table(["Segment", "Before", "During", "Change", "Traffic"], rows)));
  };
  const fieldOf = (values) => Object.keys(values).find((field) => !Object.hasOwn(alert.segment, field));
  const byField = [...Map.groupBy(breakdowns, ({ segment }) => fieldOf(segment))];
  fill("incident-segments",
    segments.length > 0 && card("Where it lies", segments, segmentName),
    byField.map(([field, changes]) => card(`${metricName(alert)} by ${field}`, changes, (values) => valueName(values[field]))));
}
