// The headline metrics, and the estimate of them ahead of the labels.

function drawHeadline(shown) {
  const { page, incident, model, span, className, ofClass, outcomes } = shown;
  if (!show("figures", outcomes && !incident)) return;
  const points = ofClass.points ?? (ofClass.timeline ? rowsOf(ofClass.timeline) : []);
  for (const [metric, name] of Object.entries(METRICS)) {
    const concerns = (each) => each.metric === metric && each.class === className;
    const rules = page.as_of ? model.rules.filter(concerns) : [];
    const floors = rules.map((rule) => rule.floor).filter((floor) => floor !== null);
    const spells = [...page.firing, ...page.resolved]
      .filter((alert) => isModel(model)(alert) && concerns(alert))
      .map((alert) => [Date.parse(alert.began_at), Date.parse(alert.ended_at ?? alert.resolved_at ?? page.as_of)]);
    const [value, ends] = [ofClass.row[metric], ofClass.row.bounds[metric]];
    const firing = rules.some((rule) => rule.firing);
    const under = value !== null && floors.some((floor) => value < floor);
    const floorText = floors.length ? `floor ${floors.map((floor) => ratioBeside(floor, present([value]))).join(", ")}` : "learning its baseline";
    fill(metric,
      h("div.headline", h("h2", name, !page.binary && ` of class ${className}`, page.weighted && ", weighted"),
        rules.length > 0 && h(firing ? "p.note.bad" : "p.note", firing && "firing · ", floorText)),
      h("div.headline", h(`span.figure.${under ? (firing ? "bad" : "warn") : ""}`, ratioBeside(value, floors)), h("span.bounds.quiet", interval(ends))));
    fill(`${metric}-why`, value !== null && under !== firing && disagreement(firing, ends[1] >= Math.max(...floors), spells, span.period));
    const band = rules.find((rule) => rule.usual_range)?.usual_range;
    drawTimeline(metric, { page, metric, starts: span.slots, points, floors, spells, band });
  }
}

// Why a metric and its alert seem to disagree: a rule looks back over times of its own, and waits for evidence.
function disagreement(firing, withinChance, spells, [start, stop]) {
  if (firing && spells.some(([began]) => began > start)) return "Above the floor while an alert fires, since this figure includes outcomes from before the fall.";
  if (firing) return "Above the floor here, but the alert fires until the evidence of recovery is clear.";
  if (spells.some(([began, ended]) => began < stop && ended > start)) return "Under the floor with no alert firing: this figure includes an incident.";
  if (withinChance) return "Under the floor with no alert firing, since chance could explain the gap.";
  return "Under today's floor with no alert firing: the rule allows for how far this stream strays, and has too little evidence.";
}

function drawEstimate({ ofClass: { row, estimate } }) {
  if (!show("estimate-card", estimate)) return;
  fill("estimate", table(["Figures", "Count", "Precision", "Recall"], [
    ["Estimated", count(estimate.predictions), ratio(estimate.precision), ratio(estimate.recall)],
    ["Measured", count(totalOf(row)), ratio(row.precision), ratio(row.recall)],
  ]));
}
