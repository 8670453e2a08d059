// The top and foot of the page: the verdict, notices and event counts.

function drawStatus(page, silentSince) {
  const notices = [...page.notices];
  if (silentSince) {
    notices.unshift([
      "The monitor is not answering",
      `Its last answer came at ${when(silentSince, page)} UTC, and everything below is from then. Still trying.`,
    ]);
  }
  const [tone, words] = verdict(page, notices, silentSince);
  document.title = `${words} · ${page.task}`;
  fill("task", page.task);
  fill("verdict", h(`span.pill.${tone}`, words));
  const source = !page.live ? "Replay" : silentSince || !page.connected ? "Stale" : page.caught_up ? "Live" : "Behind";
  fill("as-of", page.live && source !== "Live" ? h("strong.warn", source) : source, page.as_of && ` · as of ${moment(page.as_of)} UTC`);
  fill("notices", notices.map(([title, text]) => h("p.notice", h("strong", `${title}. `), withCode(text))));
  fill("sources", page.sources.join(", "), page.sources.length > 0 && page.covers?.from && " · ",
    !page.live && page.covers?.from && `${between([page.covers.from, page.covers.to])} UTC`);
  drawAlerts(page);
  drawEvents(page);
}

function verdict(page, notices, silentSince) {
  const incidents = incidentsOf(page, page.firing).length;
  const grouped = page.firing_count === page.firing.length && incidents < page.firing_count ? ` in ${counted(incidents, "incident")}` : "";
  if (page.firing_count && !silentSince) return ["bad", `${counted(page.firing_count, "alert")} firing${grouped}`];
  if (!page.live && page.resolved_count) return ["warn", `${counted(page.resolved_count, "alert")} fired and resolved`];
  if (notices.length) return ["warn", notices[0][0]];
  if (!page.as_of) return ["quiet", "No times in the data"];
  if (!page.armed_rules) return ["warn", page.rule_count ? "Too little data to alert yet" : "No quality rules"];
  const unarmed = page.rule_count - page.armed_rules;
  if (unarmed) return ["good", `No alerts firing · ${count(unarmed)} of ${counted(page.rule_count, "rule")} waiting for more data`];
  return ["good", `No alerts firing${page.learning_rules ? " · still learning, so only large falls alert" : ""}`];
}

function drawEvents({ events, live, rejections }) {
  const rejected = Object.entries(events.rejected).map(([reason, n]) => `${count(n)} rejected for ${rejections[reason]}`);
  const parts = [
    `${counted(events.predictions, "prediction")} and ${counted(events.labels, "label")} read${live ? " since the monitor started" : ""}`,
    ...rejected,
    events.duplicates > 0 && counted(events.duplicates, "duplicate"),
    events.waiting.predictions > 0 && `${count(events.waiting.predictions)} waiting for a label`,
    events.expired.predictions > 0 && `${count(events.expired.predictions)} never labelled`,
    events.expired.labels > 0 && `${counted(events.expired.labels, "label")} never matched`,
    events.folded > 0 && `${count(events.folded)} folded into __other__`,
    "an outcome is a prediction whose true class is known",
    "times are UTC, and bounds are 95% intervals",
  ];
  fill("events", present(parts).join(" · "));
}

// Alerts in words: a card for each incident that fires, and the list of those that resolved.

const RESOLUTIONS = {
  recovered: "recovered",
  retired: "retired",
  accepted: "accepted as normal",
  rule_changed: "rule changed",
  withdrawn: "withdrawn, as the level proved usual",
};

const rose = (alert) => alert.ceiling !== null && alert.figure > alert.baseline;
const limitOf = (alert) => (rose(alert) ? alert.ceiling : alert.floor);
const metricName = ({ metric }) => METRICS[metric] ?? "Flag rate";
const causeText = (alert, page) => alert.causes.map((cause) => page.causes[cause]).join("; ");
const causeLine = (alert, page) => [quiet(alert.causes.includes("unknown") ? "Cause unknown: " : "Likely cause: "), causeText(alert, page)];
const opener = (alert, text = "Open the incident") => chooser({ incident: alert.id, segment: {}, threshold: null, precision: null, recall: null }, text);
const closer = () => chooser({ incident: null }, "← Leave the incident");

// The summaries that these alerts belong to, each with its alerts in place of their ids.
function incidentsOf(page, alerts) {
  const withId = new Map(alerts.map((alert) => [alert.id, alert]));
  return page.summaries.filter((each) => withId.has(each.alerts[0])).map((each) => ({ ...each, alerts: each.alerts.map((id) => withId.get(id)) }));
}

// Such as "Precision and recall fell, and the flag rate rose".
function whatMoved(alerts) {
  const name = ({ metric }) => ({ flag_rate: "the flag rate", f1: "F1" })[metric] ?? metric;
  const moves = [...Map.groupBy(alerts, rose)].map(([up, own]) => `${new Intl.ListFormat("en").format(new Set(own.map(name)))} ${up ? "rose" : "fell"}`);
  return moves.join(", and ").replace(/^./, (first) => first.toUpperCase());
}

// Where history holds nothing of the incident, or it is too early to count, the rule's own figure stands in.
const figureDuring = (summary, alert) => summary.during?.[alert.metric] ?? alert.during;
const isProjected = (summary, alert) => Boolean(summary.during?.unsettled) && summary.during[alert.metric] === null;

const nowTimes = ({ now_since: since, now_until: until, alerts: [lead] }, page) =>
  (until ? `from ${between([since, until])}` : `since ${when(since, page, lead.began_at)}`);

function subjectText(alert, page) {
  return present([modelName(alert), !page.binary && `class ${alert.class}`, segmentName(alert.segment)]).join(", ");
}

function alertSubject(alert, page) {
  const change = { incident: null, model: alert.model, version: alert.version, class: alert.class };
  return page.live || page.models.some(isModel(alert)) ? chooser(change, subjectText(alert, page)) : subjectText(alert, page);
}

function threeFigures(summary, alert, page) {
  const [before, during, now] = [summary.before?.[alert.metric] ?? null, figureDuring(summary, alert), summary.now?.[alert.metric] ?? null];
  const figure = (value) => h("b", ratioBeside(value, [limitOf(alert)]));
  const tooEarly = summary.now?.unsettled && !holdsUnsettled(page, alert.metric);
  const since = summary.now && !tooEarly && `${page.silence ? "predicted " : ""}${nowTimes(summary, page)}`;
  const within = now !== null && (rose(alert) ? now <= alert.ceiling : now >= alert.floor);
  return h("p.whole.now",
    `${metricName(alert)}: `, before !== null && ["before ", figure(before), ", "], "during ", figure(during), isProjected(summary, alert) && quiet(" (estimated)"),
    since && (now === null ? `, now nothing to measure ${since}` : [summary.now_until ? ", latest " : ", now ", figure(now), quiet(` (of ${count(trialsOf(alert.metric, summary.now))} ${since})`)]),
    quiet(` · alert limit ${ratioBeside(limitOf(alert), present([before, during, now]))} · ${alert.rule}, ${page.severities[alert.rule]}`),
    within && ". It is back within the limit, and the alert ends once that is beyond doubt.");
}

function incidentCard(summary, page) {
  const [{ alerts }, [lead]] = [summary, summary.alerts];
  const isOpen = alerts.some(({ id }) => id === choice.incident);
  return h(
    page.severities[lead.rule] === "critical" ? "div.alert" : "div.alert.minor",
    h("p", h("strong", whatMoved(alerts)), " for ", lead.fired_at ? subjectText(lead, page) : alertSubject(lead, page)),
    lead.fired_at && h("p.aside", quiet(`Began ${when(lead.began_at, page)}, fired ${when(lead.fired_at, page, lead.began_at)} · `), isOpen ? closer() : opener(lead)),
    alerts.map((alert) => threeFigures(summary, alert, page)),
    h("p.whole", lead.segments.length > 0 && [quiet("Where: "), `${segmentName(lead.segments[0].segment)}. `], causeLine(lead, page)),
  );
}

function drawAlerts(page) {
  const unlisted = page.firing_count - page.firing.length;
  fill("firing", incidentsOf(page, page.firing).map((each) => incidentCard(each, page)), unlisted > 0 && h("p.note", `And ${counted(unlisted, "more alert")}.`));
  if (!show("history", page.resolved_count)) return;
  const capped = page.resolved_count > page.resolved.length && `; the latest ${page.resolved.length} are listed`;
  fill("resolved-title", counted(page.resolved_count, "resolved alert"), capped);
  const rows = incidentsOf(page, page.resolved).map((summary) => {
    const [lead] = summary.alerts;
    const lines = (text) => summary.alerts.map((alert) => h("div", text(alert)));
    return [
      [`${whatMoved(summary.alerts)} for `, page.as_of ? [subjectText(lead, page), h("div", opener(lead))] : alertSubject(lead, page)],
      lines((alert) => alert.rule),
      lines((alert) => [ratioBeside(figureDuring(summary, alert), [limitOf(alert)]), isProjected(summary, alert) && quiet(" (estimated)")]),
      lines((alert) => `${rose(alert) ? "≤" : "≥"} ${ratioBeside(limitOf(alert), [figureDuring(summary, alert)])}`),
      lead.began_at ? between([lead.began_at, lead.ended_at ?? lead.resolved_at]) : "–",
      ...[lead.fired_at, lead.resolved_at].map((time) => when(time, page, lead.began_at)),
      RESOLUTIONS[lead.resolution] ?? "–",
      h("span.prose", lead.segments.length > 0 && `in ${segmentName(lead.segments[0].segment)}; `, causeText(lead, page)),
    ];
  });
  fill("resolved", table(["Incident", "Rule", "During", "Alert limit", "Predictions affected", "Alert fired", "Alert resolved", "Resolution", "Likely cause"], rows));
}
