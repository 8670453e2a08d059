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
  if (page.firing_count && !silentSince) return ["bad", `${counted(page.firing_count, "alert")} firing`];
  if (!page.live && page.resolved_count) return ["warn", `${counted(page.resolved_count, "alert")} fired and resolved`];
  if (notices.length) return ["warn", notices[0][0]];
  if (!page.as_of) return ["quiet", "No times in the data"];
  if (!page.armed_rules) return ["warn", page.rule_count ? "No rule is armed yet" : "No quality rules"];
  const unarmed = page.rule_count - page.armed_rules;
  if (unarmed) return ["good", `No alerts firing · ${count(unarmed)} of ${counted(page.rule_count, "rule")} not armed yet`];
  return ["good", `No alerts firing${page.learning_rules ? " · still learning, so only large falls page" : ""}`];
}

function drawEvents({ events, live }) {
  const rejected = Object.entries(events.rejected).map(([reason, n]) => `${count(n)} rejected as ${reason}`);
  const parts = [
    `${counted(events.predictions, "prediction")} and ${counted(events.labels, "label")} read${live ? " since the monitor started" : ""}`,
    ...rejected,
    events.duplicates > 0 && counted(events.duplicates, "duplicate"),
    events.waiting.predictions > 0 && `${count(events.waiting.predictions)} waiting for a label`,
    events.expired.predictions > 0 && `${count(events.expired.predictions)} never labelled`,
    events.expired.labels > 0 && `${counted(events.expired.labels, "label")} never matched`,
    events.folded > 0 && `${count(events.folded)} folded into __other__`,
    "times are UTC, and bounds are 95% intervals",
  ];
  fill("events", present(parts).join(" · "));
}

// Alerts in words: the cards of those that fire, and the list of those that resolved.

const RESOLUTIONS = {
  recovered: "recovered",
  retired: "retired",
  accepted: "accepted as normal",
  rule_changed: "rule changed",
  withdrawn: "withdrawn, as its baseline was wrong",
};

const rose = (alert) => alert.ceiling !== null && alert.figure > alert.baseline;
const limitOf = (alert) => (rose(alert) ? alert.ceiling : alert.floor);
const whatMoved = (alert) => `${alert.metric === "flag_rate" ? "The flag rate" : METRICS[alert.metric]} ${rose(alert) ? "rose" : "fell"}`;
const causeText = (alert, page) => alert.causes.map((cause) => page.causes[cause]).join("; ");
const causeLine = (alert, page) => [quiet(alert.causes.includes("unknown") ? "Cause unknown: " : "Likely cause: "), causeText(alert, page)];
const opener = (alert, text) => chooser({ incident: alert.id, segment: {}, threshold: null, precision: null, recall: null }, text);

function subjectText(alert, page) {
  return present([modelName(alert), !page.binary && `class ${alert.class}`, segmentName(alert.segment)]).join(", ");
}

function alertSubject(alert, page) {
  const change = { incident: null, model: alert.model, version: alert.version, class: alert.class };
  return page.live || page.models.some(isModel(alert)) ? chooser(change, subjectText(alert, page)) : subjectText(alert, page);
}

function firedWith(alert) {
  if (alert.metric === "flag_rate") return `${count(alert.flagged)} of ${count(alert.predictions)} flagged`;
  return CELLS.map((cell) => `${cell.toUpperCase()}\u00a0${count(alert[cell])}`).join(" · ");
}

function standing(alert, page) {
  if (!page.latest[alert.id]) return undefined;
  const { since: start, row } = page.latest[alert.id];
  const [now, since] = [row[alert.metric], `since ${when(start, page)}`];
  if (now === null) return `Now: nothing to measure ${since}.`;
  const within = rose(alert) ? now <= alert.ceiling : now >= alert.floor;
  return [
    "Now ", h("b", ratioBeside(now, [limitOf(alert)])), ` (of ${count(trialsOf(alert.metric, row))} ${since})`,
    within && ". That is within the limit, and the alert resolves once the evidence is clear.",
  ];
}

function alertCard(alert, page) {
  const [severity, limit] = [page.severities[alert.rule], limitOf(alert)];
  return h(
    severity === "critical" ? "div.alert" : "div.alert.minor",
    h("p", h("strong", `${whatMoved(alert)} to ${ratioBeside(alert.figure, [limit])}`),
      `, ${rose(alert) ? "over its ceiling" : "under its floor"} of ${ratioBeside(limit, [alert.figure])}`,
      alert.baseline !== null && ` (baseline ${ratio(alert.baseline)})`, ", for ", alertSubject(alert, page)),
    alert.fired_at && h("p.aside", quiet(`Began ${when(alert.began_at, page)}, fired ${when(alert.fired_at, page)} · `), opener(alert, "Open the incident")),
    h("p.now", standing(alert, page)),
    h("p.aside.quiet", `Fired with ${firedWith(alert)}${page.weighted ? ", by count" : ""} · ${alert.rule}, ${severity}`),
    h("p.whole", alert.segments.length > 0 && [quiet("Where: "), `${segmentName(alert.segments[0].segment)}. `], causeLine(alert, page)),
  );
}

function drawAlerts(page) {
  const unlisted = page.firing_count - page.firing.length;
  fill("firing", page.firing.map((alert) => alertCard(alert, page)), unlisted > 0 && h("p.note", `And ${count(unlisted)} more.`));
  if (!show("history", page.resolved_count)) return;
  const capped = page.resolved_count > page.resolved.length && `; the latest ${page.resolved.length} are listed`;
  fill("resolved-title", counted(page.resolved_count, "resolved alert"), capped);
  const rows = page.resolved.map((alert) => [
    page.as_of ? opener(alert, subjectText(alert, page)) : alertSubject(alert, page), alert.rule,
    ratioBeside(alert.figure, [limitOf(alert)]), `${rose(alert) ? "≤" : "≥"} ${ratioBeside(limitOf(alert), [alert.figure])}`,
    ...[alert.began_at, alert.fired_at, alert.ended_at ?? alert.resolved_at].map((time) => when(time, page)),
    RESOLUTIONS[alert.resolution] ?? "–",
    h("span.prose", alert.segments.length > 0 && `in ${segmentName(alert.segments[0].segment)}; `, causeText(alert, page)),
  ]);
  fill("resolved", table(["Incident", "Rule", "Figure", "Limit", "Began", "Fired", "Ended", "Resolution", "Likely cause"], rows));
}
