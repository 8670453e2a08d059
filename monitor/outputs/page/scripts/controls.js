// The model, class, window and period controls, and what the selection covers.

function drawControls(shown) {
  const { page, incident, model, span, className } = shown;
  // Another model has no such incident, so it is shown over the same time.
  const sameTime = incident && { from: minute(span.period[0]), to: incident.alert.resolved_at ? minute(span.period[1]) : null };
  const key = (of) => JSON.stringify({ incident: null, ...sameTime, model: of.model, version: of.version });
  const listed = page.listed.map(([name, version]) => ({ model: name, version }));
  const models = listed.some(isModel(model)) ? listed : [model, ...listed];
  fill("model", models.map((each) => h("option", { value: key(each) }, modelName(each))));
  byId("model").value = key(model);
  show("class-control", !page.binary && !incident);
  fill("class", (page.live && !incident ? page.class_names : model.classes).map((name) => h("option", { value: JSON.stringify({ class: name }) }, name)));
  byId("class").value = JSON.stringify({ class: className });
  const picked = Boolean(incident) || (picksPeriod() && span.name === PERIOD);
  const button = ({ name }) =>
    h("button", { "data-choose": JSON.stringify({ window: name }), "aria-pressed": !picked && name === span.name }, name);
  fill("windows", page.windows.filter(({ name }) => !(page.live && picksPeriod() && name === PERIOD)).map(button));
  show("period", page.as_of);
  setField("from", incident ? minute(span.period[0]) : choice.from ?? "");
  setField("to", incident ? minute(span.period[1]) : choice.to ?? "");
  drawScope(shown);
  drawChosenSegment(shown);
}

function drawChosenSegment({ page, incident, inSegment }) {
  const name = segmentName(choice.segment);
  const parts = present([inSegment && !incident && Object.values(METRICS), inSegment && page.paired && "the matrix", "the mistakes"]);
  fill("segment", name && [
    h("strong", `Only ${name}`), inSegment && ` (${counted(inSegment.outcomes, "outcome")})`,
    ` counts in ${new Intl.ListFormat("en-GB").format(parts)}. The rest covers every segment. `, chooser({ segment: {} }, "Clear the segment"),
  ]);
}

function periodText([start, stop]) {
  if (!Number.isFinite(start)) return `before ${minute(stop)}`;
  return Number.isFinite(stop) ? `from ${between([start, stop])}` : `from ${minute(start)} on`;
}

function drawScope({ page, incident, model, span, view, ofClass, outcomes, problem }) {
  const stretch = span.name === PERIOD ? periodText(span.period) : span.name === "all" ? "yet" : `in the last ${span.name}`;
  fill("scope", counted(outcomes, "outcome"), page.weighted && ` of weight ${weight(totalOf(weightsOf(ofClass.row)))}`, span.name === PERIOD && ` ${stretch}`,
    madeText(span) && ` of ${madeText(span)}`,
    view.predictions > 0 && ` · ${percent(view.labelled / view.predictions)} of ${counted(view.predictions, "prediction")}${span.made ? ` ${stretch.replace("yet", "so far")}` : ""} labelled`,
    span.complete_since !== null && ` · complete since ${when(span.complete_since, page)}`);
  const lost = !incident && choice.model !== undefined && !chosenModel(page) && `${modelName(choice)} is not on this page.`;
  fill("problem", present([problem, lost]).join(" "));
  fill("caps",
    page.weighted && "Figures are weighted, and their bounds go by the effective sample size. Flag rates and the share labelled go by count. ",
    span.step && `This file holds counts in steps of ${duration(span.step)}, so a period widens to whole steps. `,
    span.step && !page.steps.segmented && "It has no room for segments by time. ",
    !incident && page.listed.length < page.model_count &&
      `Showing ${page.listed.length} of ${count(page.model_count)} models: those that fire, then the best-ranked. `,
    !page.binary && model.classes.length < page.class_count &&
      `Showing ${model.classes.length} of ${count(page.class_count)} classes: those that fire, then the worst.`,
    !holdsEveryClass(page, model) && page.live && !incident && " Choose any other under Class.",
    !holdsEveryClass(page, model) && span.step && " So a period has no averages or ranking.");
  show("drained", !outcomes);
  fill("drained", `${modelName(model)} has no outcomes ${stretch}.`, span.made && page.silence && ` Counted figures need time: ${whyUnsettled(page)}.`);
}

// Why the incident that the URL names is not shown.
function missingIncident(page) {
  if (!("incident" in choice) || Object.hasOwn(page.incidents, choice.incident)) return undefined;
  const alert = [...page.firing, ...page.resolved].find(({ id }) => id === choice.incident);
  if (!alert) return `There is no incident with the id “${choice.incident}” here. It may be too old, or belong to another monitor.`;
  if (!page.as_of) return "An incident cannot be opened, since there are no times in the data.";
  const period = { from: minute(alert.began_at), to: alert.resolved_at && minute(alert.ended_at ?? alert.resolved_at) };
  const change = { ...period, model: alert.model, version: alert.version, class: alert.class };
  return ["This page does not hold that incident's own view. ", chooser(change, "Open its period instead.")];
}
