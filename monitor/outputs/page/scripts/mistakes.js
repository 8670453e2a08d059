// Mistakes by id, for the chosen period, class, segment and threshold.

const MISTAKES_LISTED = 10;
const SIDES = [
  { id: "false-positives", flagged: true, cell: "fp", other: ["True class", "truth"] },
  { id: "false-negatives", flagged: false, cell: "fn", other: ["Predicted", "predicted"] },
];

function drawMistakes(shown) {
  const { page, ofClass, edge, tried, className } = shown;
  const [segment, moved] = [segmentName(choice.segment), tried && ofClass.curve];
  fill("mistakes-scope",
    moved ? [`At a threshold of ${score(page.edges[edge])} (`, chooser({ threshold: null, precision: null, recall: null }, "show as served"), ")"] : "As served",
    segment && [`, in ${segment} (`, chooser({ segment: {} }, "show every segment"), ")"]);
  const examples = examplesOf(shown);
  const isFlagged = (example) => (moved ? example.bin > edge : example.predicted === className);
  const counts = mistakeCounts(shown, moved);
  for (const side of SIDES) {
    const kept = examples.filter((example) =>
      (!moved || example.bin > 0) && isFlagged(example) === side.flagged && (example.truth === className) !== side.flagged);
    const [listed, total] = [kept.slice(0, MISTAKES_LISTED), counts?.[side.cell]];
    fill(`${side.id}-count`, total === undefined ? `${listed.length} of ${count(kept.length)} kept` : `${listed.length} of ${count(total)}`);
    if (!page.show_ids) fill(side.id, quiet(withCode("Ids are hidden. To list them, set `page: {show_ids: true}` in the config.")));
    else if (listed.length) fill(side.id, mistakesTable(page, listed, side));
    else fill(side.id, quiet(total === 0 ? "There are none." : "None of them is among the ids that were kept."));
  }
}

// A period goes by the prediction's time, and a window by the outcome's.
// In a multi-label task, an outcome is an example once for each class.
function examplesOf({ page, model, className, span }) {
  const [start, stop] = span.period;
  const isInside = ([predictedAt, outcomeAt]) => (span.name === PERIOD ? start <= predictedAt && predictedAt < stop : start <= outcomeAt && !(outcomeAt > Date.parse(page.as_of)));
  const segments = new Map(Object.entries(page.examples.series)
    .filter(([, [name, version]]) => isModel(model)({ model: name, version }))
    .map(([number, [, , values]]) => [Number(number), segmentOf(page, values)]));
  return page.examples.rows
    .filter(isInside)
    .filter(([, , , predicted]) => !page.paired || predicted === className || predicted === page.negative)
    .map(([time, , series, predicted, truth, bin, id]) => ({ time, segment: segments.get(series), predicted, truth, bin, id }))
    .filter(({ segment }) => segment && isWithin(segment, choice.segment));
}

// Undefined for a segment that the page has no counts of. None has counts by score.
function mistakeCounts({ page, incident, ofClass, edge }, moved) {
  if (!segmentName(choice.segment)) return moved ? choiceAt(page, ofClass.curve, edge) : ofClass.row;
  const changes = incident ? [incident.whole, ...incident.segments, ...incident.breakdowns] : [];
  const known = [...ofClass.segments, ...ofClass.breakdowns, ...changes.map(({ segment, during }) => ({ segment, ...during }))];
  return moved ? undefined : known.find(({ segment }) => isChosenSegment(segment));
}

function mistakesTable(page, mistakes, { other: [otherName, other] }) {
  const columns = [
    ["Id", ({ id }) => (id ? h("span.id", id) : quiet("not kept"))],
    !page.paired && [otherName, (mistake) => (mistake[other] === "__other__" ? UNLISTED : mistake[other])],
    page.segment_fields.length > 0 && ["Segment", ({ segment }) => Object.values(segment).map(valueName).join(" · ")],
    mistakes.some(({ bin }) => bin) && ["Score from", ({ bin }) => (bin ? score(page.edges[bin - 1]) : "–")],
    page.as_of && ["Time", ({ time }) => when(time, page)],
  ].filter(Boolean);
  return table(columns.map(([name]) => name), mistakes.map((mistake) => columns.map(([, cell]) => cell(mistake))));
}
