// Mistakes by id, for the chosen period, class, segment and threshold.

const MISTAKES_LISTED = 10;
const SIDES = [
  { id: "false-positives", flagged: true, cell: "fp", other: ["True class", "truth"] },
  { id: "false-negatives", flagged: false, cell: "fn", other: ["Predicted", "predicted"] },
];

const TEXT_ORDER = new Intl.Collator("en", { numeric: true });
const byText = (text) => (a, b) => TEXT_ORDER.compare(text(a), text(b));
// Equals stay newest first, and those with no score come last.
const ORDERS = {
  newest: (a, b) => b.time - a.time,
  oldest: (a, b) => a.time - b.time,
  highest: (a, b) => b.bin - a.bin,
  lowest: (a, b) => !a.bin - !b.bin || a.bin - b.bin,
  id: byText(({ id }) => id),
  segment: byText(({ segment }) => Object.values(segment).join(" ")),
  class: byText(({ predicted, truth }) => `${predicted} ${truth}`),
};
const chosenOrder = () => (Object.hasOwn(ORDERS, choice.sort) ? choice.sort : "newest");
const sorted = (examples) => examples.toSorted(ORDERS[chosenOrder()]);
const isMoved = ({ page, tried, unsettled, ofClass }) => tried && ofClass.curve && (!unsettled || holdsUnsettled(page, "recall"));

function drawMistakes(shown) {
  const { page, edge, unsettled } = shown;
  const [segment, moved] = [segmentName(choice.segment), isMoved(shown)];
  fill("mistakes-scope",
    moved ? [`At a threshold of ${score(page.edges[edge])} (`, chooser({ threshold: null, precision: null, recall: null }, "show the model's own"), ")"] : "The model's own answers",
    segment && [`, in ${segment} (`, chooser({ segment: {} }, "show every segment"), ")"]);
  show("mistakes-controls", page.examples.rows.length);
  setField("sort", chosenOrder());
  const [counts, sides] = [mistakeCounts(shown, moved), chosenMistakes(shown)];
  for (const [place, side] of SIDES.entries()) {
    const [kept, total] = [sides[place], counts?.[side.cell]];
    const listed = choice.mistakes === "all" ? kept : kept.slice(0, MISTAKES_LISTED);
    fill(`${side.id}-count`, `${count(listed.length)} of ${total === undefined ? `${count(kept.length)} kept` : count(total)}`, unsettled && " reported so far");
    if (!page.show_ids) fill(side.id, quiet(withCode("Ids are hidden. To list them, set `page: {show_ids: true}` in the config.")));
    else if (listed.length) fill(side.id, mistakesTable(page, listed, side));
    else fill(side.id, quiet(total === 0 ? (unsettled ? "None is known yet." : "There are none.") : "None of them is among the ids that were kept."));
    fill(`${side.id}-note`,
      kept.length > 0 && kept.length < total && `The ids are a sample: ${count(kept.length)} of the ${count(total)} were kept. `,
      kept.length > MISTAKES_LISTED && (listed.length < kept.length
        ? chooser({ mistakes: "all" }, `Show all ${count(kept.length)}`)
        : chooser({ mistakes: null }, `Show only ${MISTAKES_LISTED}`)));
  }
}

function examplesIn(page) {
  const series = mapValues(page.examples.series, ([model, version, values]) => ({ model, version, segment: segmentOf(page, values) }));
  return page.examples.rows.map(([time, outcomeTime, number, predicted, truth, bin, id]) => ({ ...series[number], time, outcomeTime, predicted, truth, bin, id }));
}

// For each of SIDES, all that were kept, in the chosen order.
// A period goes by the prediction's time, and a window by the outcome's.
// In a multi-label task, an outcome is an example once for each class.
function chosenMistakes(shown) {
  const { page, model, className, span, edge } = shown;
  const [[start, stop], moved] = [span.period, isMoved(shown)];
  const isInside = ({ time, outcomeTime }) => (span.name === PERIOD ? start <= time && time < stop : start <= outcomeTime && !(outcomeTime > Date.parse(page.as_of)));
  const isFlagged = ({ bin, predicted }) => (moved ? bin > edge : predicted === className);
  const examples = examplesIn(page)
    .filter(isModel(model))
    .filter(isInside)
    .filter(({ predicted }) => !page.paired || predicted === className || predicted === page.negative)
    .filter(({ segment, bin }) => isWithin(segment, choice.segment) && (!moved || bin > 0));
  return SIDES.map(({ flagged }) => sorted(examples.filter((each) => isFlagged(each) === flagged && (each.truth === className) !== flagged)));
}

// `predicted` is what was served, whatever the chosen threshold.
function saveMistakes(page, mistakes) {
  const fields = page.segment_fields;
  const rows = mistakes.map(({ id, model, version, time, predicted, truth, bin, segment }) => [
    id, model, version, page.as_of && new Date(time).toISOString(), predicted, truth, page.edges[bin - 1], ...fields.map((field) => segment[field]),
  ]);
  saveCsv("mistakes.csv", [["id", "model", "version", "timestamp", "predicted", "actual", "score_at_least", ...fields], ...rows]);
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
    !page.paired && [otherName, (mistake) => (mistake[other] === "__other__" ? UNLISTED : wrappable(mistake[other]))],
    page.segment_fields.length > 0 && ["Segment", ({ segment }) => Object.values(segment).map(valueName).join(" · ")],
    mistakes.some(({ bin }) => bin) && ["Score from", ({ bin }) => (bin ? score(page.edges[bin - 1]) : "–")],
    page.as_of && ["Time", ({ time }) => when(time, page)],
  ].filter(Boolean);
  return table(columns.map(([name]) => name), mistakes.map((mistake) => columns.map(([, cell]) => cell(mistake))));
}
