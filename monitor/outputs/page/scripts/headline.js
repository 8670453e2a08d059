// The headline metrics: counted from the labels, and estimated where some are missing.

function drawHeadline(shown) {
  const { page, incident, model, span, className, ofClass, outcomes, unsettled } = shown;
  const { estimate } = ofClass;
  const estimated = (metric) => (estimate?.[metric] ?? null) !== null;
  if (!show("figures", (outcomes || Object.keys(METRICS).some(estimated)) && !incident)) return;
  const points = ofClass.points ?? (ofClass.timeline ? rowsOf(ofClass.timeline) : []);
  for (const [metric, name] of Object.entries(METRICS)) {
    const concerns = (each) => each.metric === metric && each.class === className;
    const rules = page.as_of ? model.rules.filter(concerns) : [];
    const floors = rules.filter((rule) => rule.floor !== null).map((rule) => rule.floor);
    const spells = [...page.firing, ...page.resolved]
      .filter((alert) => isModel(model)(alert) && concerns(alert))
      .map((alert) => [Date.parse(alert.began_at), Date.parse(alert.ended_at ?? alert.resolved_at ?? page.as_of)]);
    const tooEarly = unsettled && !holdsUnsettled(page, metric);
    const counts = tooEarly ? { [metric]: null, bounds: {} } : ofClass.row;
    const [value, ends] = [counts[metric], counts.bounds[metric]];
    const firing = rules.some((rule) => rule.firing);
    const under = value !== null && floors.some((floor) => value < floor);
    const floorText = floors.length ? `alert limit ${floors.map((floor) => ratioBeside(floor, present([value]))).join(", ")}` : "too little data to alert yet";
    const figures = [{ row: counts, kind: estimate && "counted", tone: under ? (firing ? "bad" : "warn") : "" }];
    if (estimated(metric)) figures.push({ row: estimate, kind: "estimated", tone: "" });
    if (estimate?.reason || value === null) figures.reverse();
    fill(metric,
      h("div.headline", h("h2", name, !page.binary && ` of class ${className}`, page.weighted && ", weighted"),
        rules.length > 0 && h(firing ? "p.note.bad" : "p.note", firing && "firing · ", floorText)),
      figures.map(({ row, kind, tone }, behind) => h("div.headline",
        h(`span.${behind ? "other-figure" : "figure"}.${tone}`, ratioBeside(row[metric], floors), doubtMark(ofClass.row, metric)),
        h(behind ? "span.quiet" : "span.bounds.quiet", interval(row.bounds[metric])),
        kind && h("span.kind", kind))),
      madeText(span) && h("p.note", `Counted: ${madeText(span)}.`));
    const usual = rules.find((rule) => rule.usual_range)?.usual_range;
    const gap = { isUsual: usual && value >= usual[0], withinChance: ends?.[1] >= Math.max(...floors) };
    fill(`${metric}-why`, value !== null && !estimate?.reason && under !== firing && disagreement(firing, gap, spells, span.made ?? span.period));
    const band = usual && firing ? [Math.max(usual[0], ...floors), usual[1]] : usual; // only the limit ends an alert
    drawTimeline(metric, { page, metric, slots: span.slots, points, floors, spells, band });
  }
}

function drawUnanswered({ view: { unanswered: row } }) {
  const share = row && Number(((100 * row.unanswered) / row.predictions).toPrecision(3));
  fill("unanswered", row && `${count(row.unanswered)} of ${counted(row.predictions, "prediction")} (${share}%) had no usable answer. They count against the model.`);
}

// Why the headline metrics are marked. A period picked in a file has no rejections of its own.
function drawDoubt({ model, span, className, ofClass }) {
  const { doubt } = span.step ? model.views.all.classes[model.classes.indexOf(className)].row : ofClass.row;
  const lead = span.step ? "The figures of the whole file are in doubt, so these may be too. " : DOUBTED;
  fill("doubt", doubt && [h("strong", lead), withCode(doubt.reason)]);
}

// Why a metric and its alert seem to disagree: a rule looks back over times of its own, and waits for evidence.
function disagreement(firing, { isUsual, withinChance }, spells, [start, stop]) {
  if (firing && spells.some(([began]) => began > start)) return "Over the alert limit while an alert fires, since this figure includes outcomes from before the fall.";
  if (firing) return "Over the alert limit here, but the alert fires until the evidence of recovery is clear.";
  if (spells.some(([began, ended]) => began < stop && ended > start)) return "Under the alert limit with no alert firing: this figure includes an incident.";
  if (isUsual) return "Under the alert limit with no alert firing, since that is usual at this hour.";
  if (withinChance) return "Under the alert limit with no alert firing, since chance could explain the gap.";
  return "Under the alert limit with no alert firing: the fall is not yet deep or long enough to tell from the usual ups and downs.";
}

// Where labels are missing: which figures are counted, which are estimated, and how mature they are.
function drawMaturity({ page, incident, span, view, unsettled, ofClass: { estimate } }) {
  const immature = span.step && immatureIn(span.slots, page).includes(true);
  const reason = span.made ? "The counted figures leave out the newest predictions, so the estimates lead." : estimate?.reason;
  const lead = estimate?.reason && !unsettled && [h("strong", reason), " "];
  byId("maturity").className = lead ? "notice" : "note";
  if (!estimate) {
    fill("maturity", immature && withCode("Part of this period is immature, so its counted figures may change. For an estimate, run the replay with `--from` and `--to`."));
    return;
  }
  if (incident && !lead && !unsettled) { // an estimate that agrees with the counts would only be one more figure
    fill("maturity", `Figures are counted from the labels so far, and ${percent(estimate.maturity)} of those expected have come.`);
    return;
  }
  // Estimates go by whole minutes, so their count would differ a little from the one that the scope line gives.
  const predictions = view.predictions > 0 ? "predictions" : counted(estimate.predictions, "prediction");
  const made = `${predictions} ${span.name === "all" ? "so far" : span.name === PERIOD ? "of this period" : `of the last ${span.name}`}`;
  const figures = Object.entries(METRICS).filter(([metric]) => estimate[metric] !== null)
    .map(([metric, name]) => `${name} ${ratio(estimate[metric])} (${interval(estimate.bounds[metric])})`);
  fill("maturity", lead,
    figures.length ? `Estimates are for all ${made}` : `Nothing supports an estimate yet for the ${made}`,
    `. They are ${percent(estimate.maturity)} mature: that share of their expected labels has come. `,
    incident && figures.length > 0 && `For the whole model: ${figures.join(", ")}. `,
    !unsettled && countedFrom(span));
}

function countedFrom(span) {
  if (span.made) return madeText(span) ? `All other figures are counted, from the ${madeText(span)}.` : "No prediction is old enough to be counted.";
  return span.name === PERIOD || span.name === "all" ? "All other figures are counted." : `All other figures are counted, from the outcomes that became known in the last ${span.name}.`;
}
