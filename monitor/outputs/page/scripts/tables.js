// The confusion matrix, and the table of classes in a task that has several.

const UNLISTED = "(unlisted)";
const MATRIX_CLASSES = 24;
const SHORT_NAME = 10; // characters that fit over a column

const hasLongNames = (names) => names.some((name) => name.length > SHORT_NAME);
// Lets a name such as card_payment_fee wrap between its words.
const wrappable = (name) => name.split(/(?<=[_/.])/).map((word) => [word, h("wbr")]);

function drawConfusion(shown) {
  const { page, model, view } = shown;
  const countable = shown.outcomes && !shown.unsettled;
  const { ofClass } = shown.inSegment ?? shown;
  if (show("classes-card", countable && !page.binary)) drawClasses(shown);
  if (!show("confusion-card", countable)) return;
  byId("confusion-card").classList.toggle("wide", !page.paired);
  byId("confusion-card").classList.toggle("full", !page.paired && (model.classes.length > 12 || hasLongNames(model.classes)));
  fill("confusion", page.paired ? binaryMatrix(shown.inSegment ?? shown) : classMatrix(shown));
  const [accuracy, majority] = page.paired
    ? [ofClass.row.accuracy, majorityAccuracy(weightsOf(ofClass.row))]
    : [view.rank?.accuracy, view.rank?.majority_accuracy];
  fill("accuracy", accuracy !== undefined && `${page.weighted ? "Weighted accuracy" : "Accuracy"} is ${ratio(accuracy)}`,
    accuracy !== undefined && [doubtMark(page.paired ? ofClass.row : view.rank, "accuracy"), `; always guessing the commonest class would score ${ratio(majority)}.`],
    accuracy !== undefined && !page.paired && matrixClasses(shown).length === page.class_count && gridOf(shown, "count").at(-1).at(-1) > 0 && " An unlisted class is never a hit.");
}

// Shaded by the share of the true class; the root keeps a rare mistake visible.
const heat = (right, n, total, ...content) =>
  h(right ? "td.right" : "td.wrong", { "--heat": `${Math.round((right ? 30 : 55) * Math.sqrt(n / (total || 1)))}%` }, content);

function binaryMatrix({ page, className, ofClass: { row } }) {
  const weights = weightsOf(row);
  const { tp, fp, fn, tn } = weights;
  const cell = (right, place, total, name) => heat(right, weights[place], total, h("span", cellAmount(row, place)), h("small", name));
  return h("table.matrix.binary",
    h("tr", h("td.corner"), h("th", `predicted ${className}`), h("th", `predicted ${page.negative}`)),
    h("tr", h("th", `labelled ${className}`), cell(true, "tp", tp + fn, "true positives"), cell(false, "fn", tp + fn, "false negatives")),
    h("tr", h("th", `labelled ${page.negative}`), cell(false, "fp", fp + tn, "false positives"), cell(true, "tn", fp + tn, "true negatives")));
}

// The chosen class and the worst, in the config's order.
function matrixClasses({ model: { classes }, view, className }) {
  const badness = (name) => (name === className ? -1 : f1AtBest(view.classes[classes.indexOf(name)].row));
  const kept = classes.toSorted((a, b) => badness(a) - badness(b)).slice(0, MATRIX_CLASSES);
  return classes.filter((name) => kept.includes(name));
}

// The cells' counts or weights, by true class and then predicted.
function gridOf(shown, key) {
  const [classes, { view }] = [matrixClasses(shown), shown];
  const grid = Array.from({ length: classes.length + 1 }, () => Array(classes.length + 1).fill(0));
  const place = (name) => (classes.includes(name) ? classes.indexOf(name) : classes.length);
  for (const cell of view.confusion) grid[place(cell.actual)][place(cell.predicted)] += cell[key];
  return grid;
}

// The last row and column hold the classes that are not shown or not listed. Between two of those, right and wrong are not told apart.
function classMatrix(shown) {
  const [{ page }, classes] = [shown, matrixClasses(shown)];
  const [counts, weights] = [gridOf(shown, "count"), gridOf(shown, page.weighted ? "weight" : "count")];
  const rest = classes.length;
  const unlisted = sum(counts[rest]) + sum(counts.map((row) => row[rest])) > 0 ? [UNLISTED] : [];
  const names = [...classes, ...(rest < page.class_count ? ["(others)"] : unlisted)];
  const cell = (truth, predicted) => {
    const [n, w] = [counts[truth][predicted], weights[truth][predicted]];
    const content = n ? [count(n), page.weighted && h("small.weight", ` weight ${weight(w)}`)] : quiet("·");
    return truth === rest && predicted === rest
      ? h("td.mixed", { title: "right and wrong together" }, content)
      : heat(predicted === truth, w, sum(weights[truth]), content);
  };
  const numbered = hasLongNames(names); // so that a column is only as wide as its counts
  const row = (name, truth) => h("tr", h("th", wrappable(name), numbered && h("b", `\u00a0${truth + 1}`)), names.map((_, predicted) => cell(truth, predicted)));
  return h(`table.matrix.${names.length > 6 ? "many" : ""}.${numbered ? "numbered" : ""}`,
    h("tr", h("th", { rowspan: 2 }, "true"), h("th", { colspan: names.length }, "predicted")),
    h("tr", names.map((name, i) => h("th.column", numbered ? h("b", { title: name }, i + 1) : h("span", name)))),
    names.map(row));
}

function drawClasses({ page, incident, model, view, className }) {
  const atBest = (i) => f1AtBest(view.classes[i].row);
  const classes = [...model.classes.entries()].sort(([a], [b]) => atBest(a) - atBest(b)).map(([i, name]) => {
    const { row } = view.classes[i];
    return { chosen: name === className, cells: [incident ? wrappable(name) : chooser({ class: name }, wrappable(name)), amount(row, ({ tp, fn }) => tp + fn), ...ratios(row)] };
  });
  const averages = view.averages.map((mean) => [quiet(page.weighted && mean.average === "weighted" ? "weighted by support" : mean.average), "", ...ratios(mean)]);
  fill("classes", table(["Class", "Cases", ...Object.values(METRICS)], [...classes, ...averages]));
  fill("classes-doubts", doubtNotes([...view.classes.map(({ row }) => row), ...view.averages]));
}

// The worst segments, and the worst values of each field. Choosing one narrows the figures and the mistakes.

const SEGMENTS_LISTED = 8;
const ENOUGH_TRIALS = 20;

const valueName = (value) => value || "(none)";
const segmentName = (values) => Object.entries(values).map(([field, value]) => `${field} ${valueName(value)}`).join(", ");
const segmentOf = (page, values) => Object.fromEntries(page.segment_fields.map((field, i) => [field, values[i]]));
const isWithin = (values, wanted) => Object.entries(wanted).every(([field, value]) => values[field] === value);
const isChosenSegment = (values) => isWithin(values, choice.segment) && isWithin(choice.segment, values);

function segmentRow(values, name, cells, remark) {
  const chosen = isChosenSegment(values);
  return { chosen, cells: [[chooser({ segment: values }, name), remark], ...cells] };
}

function worstTable(heading, segments, withBars) {
  const few = (row) => trialsOf("f1", row) < ENOUGH_TRIALS;
  const worst = segments.toSorted((a, b) => few(a) - few(b) || f1AtBest(a) - f1AtBest(b)).slice(0, SEGMENTS_LISTED);
  const [scale, bar] = rangeBars(present(worst.map((row) => row.bounds.f1?.[0])));
  const rows = worst.map((row) => segmentRow(
    row.segment,
    Object.values(row.segment).map(valueName).join(" · "),
    [amount(row, totalOf), cellAmount(row, "fp"), cellAmount(row, "fn"), ...ratios(row), ...(withBars ? [bar(row.f1, row.bounds.f1)] : [])],
    few(row) && quiet(" too few to rank"),
  ));
  return table([`${heading} `, "Outcomes", "FP", "FN", "Precision", "Recall", "F1", ...(withBars ? [scale] : [])], rows);
}

function drawSegments({ page, incident, unsettled, ofClass: { segments, segment_count: total, breakdowns } }) {
  // An incident has its own breakdowns, and those of a single field would repeat the segments.
  const fields = incident || unsettled || page.segment_fields.length < 2 || !segments.length ? [] : page.segment_fields;
  fill("breakdowns", fields.map((field) =>
    h("section.card.wide", h("h2", `By ${field}`), h("div.scroll", worstTable(field, breakdowns.filter(({ segment }) => Object.hasOwn(segment, field)))))));
  if (!show("segments-card", segments.length && !unsettled)) return;
  fill("segments", worstTable(page.segment_fields.join(" · "), segments, true));
  fill("segments-doubts", doubtNotes([...segments, ...breakdowns]));
  fill("segments-note", total > SEGMENTS_LISTED && `The worst ${SEGMENTS_LISTED} of ${count(total)}. `,
    "Ranked by the upper bound of F1, so that bad luck in a small segment does not top the list. Choose one to see its figures and mistakes.");
}

// The ranking of models.

const RANKS_LISTED = 12;

function drawRanking({ page, model, span, view, unsettled }) {
  if (!show("ranking-card", span.ranked && !unsettled)) return;
  const best = choice.ranking === "all" ? span.ranking : span.ranking.slice(0, RANKS_LISTED);
  const ranks = view.rank && !best.some(isModel(model)) ? [...best, view.rank] : best;
  const [scale, bar] = rangeBars(ranks.map((rank) => rank.f1_bounds[0]));
  const name = (rank) =>
    page.live || page.models.some(isModel(rank)) ? chooser({ model: rank.model, version: rank.version }, modelName(rank)) : modelName(rank);
  const rows = ranks.map((rank) => ({
    chosen: isModel(model)(rank),
    cells: [
      h("span.ranked", quiet(`${rank.rank}.`), h("span", name(rank), !rank.enough && quiet(" too few to rank"))),
      [ratio(rank.f1), doubtMark(rank, "f1"), h("span.beside.quiet", interval(rank.f1_bounds))], bar(rank.f1, rank.f1_bounds),
      count(rank.outcomes), [ratio(rank.accuracy), doubtMark(rank, "accuracy")], ratio(rank.majority_accuracy),
    ],
  }));
  fill("ranking", table(["Model", page.binary ? "F1" : "Macro F1", scale, "Outcomes", "Accuracy", "Guessing"], rows));
  fill("ranking-note", doubtNotes(ranks.filter((rank) => doubtMark(rank, "f1"))), ties(best.filter((rank) => rank.enough)).map((text) => h("p.warn", text)),
    h("p", span.ranked > best.length && `The best ${best.length} of ${count(span.ranked)}. `,
      span.ranking.length > RANKS_LISTED && [best.length > RANKS_LISTED
        ? chooser({ ranking: null }, `Show only ${RANKS_LISTED}`)
        : chooser({ ranking: "all" }, `Show ${span.ranked > span.ranking.length ? "" : "all "}${span.ranking.length}`), ". "],
      span.step && page.models.length < page.model_count && "Only the models in this file are ranked. ",
      page.paired && "Each model is ranked at the threshold that it was served with, whatever the slider says. ",
      "Guessing is the accuracy of always guessing the commonest class.", page.paired && !page.binary && " Both are means over the classes."));
}

function ties(ranking) {
  const runs = [[]];
  for (const rank of ranking) {
    runs.at(-1).push(rank);
    if (rank.separated_from_next !== false) runs.push([]);
  }
  return runs.filter((run) => run.length > 1).map((run) =>
    run.length === 2
      ? `The data cannot separate ${modelName(run[0])} from ${modelName(run[1])}.`
      : `From rank ${run[0].rank} to ${run.at(-1).rank}, the data cannot separate any model from the next.`);
}
