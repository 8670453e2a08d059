// The only statistics that the page computes. They mirror engine/metrics/confusion.py and curves.py, and a test
// holds them equal. They make rows, shaped as the report's, where it has none: for a threshold that the reader
// tries, a period picked in a file, and the points of a chart.
//
// A matrix is {counts, sums, squares}, each with tp, fp, fn and tn. Without weights it has only the counts.

const CELLS = ["tp", "fp", "fn", "tn"];
const Z_95 = 1.959963984540054;
const CLEARLY_MORE = 1.25;
const TINY = 1e-12;
const CLOSE_TO_GOAL = 0.95;
const FEWEST_FOUND = 10;

const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
const shareOf = (part, whole) => (whole ? part / whole : null);
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

function metricsOf({ tp, fp, fn, tn = 0 }) {
  return {
    precision: tp + fp + fn > 0 ? shareOf(tp, tp + fp) ?? 0 : null,
    recall: shareOf(tp, tp + fn),
    f1: shareOf(2 * tp, 2 * tp + fp + fn),
    accuracy: shareOf(tp + tn, tp + fp + fn + tn),
  };
}

const successesAndFailures = (metric, { tp, fp, fn }) => [tp, (metric === "recall" ? 0 : fp) + (metric === "precision" ? 0 : fn)];
const trialsOf = (metric, row) => (metric === "flag_rate" ? row.predictions : sum(successesAndFailures(metric, row)));
const majorityAccuracy = ({ tp, fp, fn, tn }) => shareOf(Math.max(tp + fn, fp + tn), tp + fp + fn + tn);

function wilson(successes, trials) {
  if (!trials) return [0, 1];
  const middle = (successes + Z_95 ** 2 / 2) / (trials + Z_95 ** 2);
  const reach = (Z_95 * Math.sqrt(Math.max(successes * (trials - successes), 0) / trials + Z_95 ** 2 / 4)) / (trials + Z_95 ** 2);
  return [successes ? middle - reach : 0, successes < trials ? middle + reach : 1];
}

// How many unweighted trials tell as much. Each argument is for the successes, then the failures.
function effectiveSize(sums, squares) {
  const [total, kish] = [sum(sums), sum(squares)];
  const bySide = sums.map((own, side) => (own > TINY * total ? (squares[side] * sums[1 - side]) / own : 0));
  const withFewCases = bySide.map((part, side) => part && part * (1 + (2 * squares[side]) / sums[side] ** 2));
  const spread = sum(bySide) > CLEARLY_MORE * kish ? sum(withFewCases) : kish;
  return spread > 0 ? total ** 2 / spread : 0;
}

function effectiveTrials(metric, { counts, sums, squares }) {
  const sides = successesAndFailures(metric, sums);
  const trials = effectiveSize(sides, successesAndFailures(metric, squares));
  if (metric === "precision" || counts.fn || !sums.tn) return trials;
  // No missed positive was sampled. One would have weighed as the other unflagged cases do.
  const asUnflagged = (sum(sides) * sums.tn) / squares.tn;
  return 2 * asUnflagged < trials ? asUnflagged : trials;
}

function boundsOf(metric, { counts, sums = counts, squares = counts }) {
  const [successes, failures] = successesAndFailures(metric, sums);
  let ends = wilson(successes, successes + failures);
  if (CELLS.some((cell) => sums[cell] !== squares[cell])) {
    const trials = effectiveTrials(metric, { counts, sums, squares });
    ends = wilson(shareOf(successes, successes + failures) * trials, trials);
  }
  return metric === "f1" ? ends.map((end) => (2 * end) / (1 + end)) : ends;
}

// As a row of the report's `series`. Counts that have `predictions` and `flagged` give a flag rate too.
function rowOf(matrix) {
  const { counts, sums } = matrix;
  const row = { ...counts, ...metricsOf(sums ?? counts), bounds: {}, weighted: sums };
  for (const metric of ["precision", "recall", "f1"]) {
    if (row[metric] !== null) row.bounds[metric] = boundsOf(metric, matrix);
  }
  row.flag_rate = shareOf(counts.flagged, counts.predictions);
  if (row.flag_rate !== null) row.bounds.flag_rate = wilson(counts.flagged, counts.predictions);
  return row;
}

// A timeline is a matrix with a list by slot in each cell.
const rowsOf = (timeline) =>
  timeline.counts.tp.map((_, slot) => rowOf(mapValues(timeline, (layer) => mapValues(layer, (column) => column[slot]))));

// A curve is {counts, sums}, each with the TP and FP that score at least each of `edges`.
const curveWeights = (curve) => curve.sums ?? curve.counts;
const cellsAt = ({ tp, fp }, edge) => ({ tp: tp[edge], fp: fp[edge], fn: tp[0] - tp[edge], tn: fp[0] - fp[edge] });
const inBin = (atLeast, edge) => atLeast[edge] - (atLeast[edge + 1] ?? 0);
const costOf = (costs, { fp, fn }) => (costs ? costs.fp * fp + costs.fn * fn : null);

// What a threshold would have done, as a choice in the report's `tradeoffs`.
function choiceAt({ edges, goals }, curve, edge) {
  const sums = cellsAt(curveWeights(curve), edge);
  return { threshold: edges[edge], ...cellsAt(curve.counts, edge), ...metricsOf(sums), cost: costOf(goals.costs, sums), weighted: curve.sums && sums };
}

// `merits` gives the numbers to maximize, in order, or false where an edge will not do. Of equals, the nearest to today's.
function bestEdge({ edges, threshold: today }, curve, merits) {
  const ranked = edges.flatMap((threshold, edge) => {
    const found = merits(cellsAt(curveWeights(curve), edge), cellsAt(curve.counts, edge));
    return found ? [[...found, -Math.abs(threshold - today), edge]] : [];
  });
  return ranked.sort((a, b) => b.map((merit, i) => merit - a[i]).find(Boolean))[0]?.at(-1);
}

// Whether a share meets a goal, on enough outcomes that its lower 95% bound is close to the goal too.
function holdsGoal(metric, share, counts, least) {
  const close = CLOSE_TO_GOAL * least;
  const chance = Z_95 * Math.sqrt((close * (1 - close)) / trialsOf(metric, counts));
  return share >= least && share - chance >= close && counts.tp >= FEWEST_FOUND;
}

// The best edge for the other metric, of those that would hold this one at so much.
const edgeFor = (page, curve, metric, least) =>
  bestEdge(page, curve, (cells, counts) => {
    const metrics = metricsOf(cells);
    return holdsGoal(metric, metrics[metric], counts, least) && (metric === "precision" ? [cells.tp, -cells.fp] : [metrics.precision, cells.tp]);
  });

// As a row of the report's `tradeoffs`, less what was served.
function tradeoffOf(page, curve) {
  const { beta, costs, min_precision: minPrecision, min_recall: minRecall, thresholds } = page.goals;
  const bestF = (b) => bestEdge(page, curve, ({ tp, fp, fn }) => [tp / (tp + (b * b * fn + fp) / (1 + b * b))]);
  const { tp, fp } = curveWeights(curve);
  const best = !(tp[0] && fp[0]) ? {} : {
    best_f1: bestF(1),
    best_f_beta: beta === 1 ? undefined : bestF(beta),
    least_cost: costs ? bestEdge(page, curve, (cells) => [-costOf(costs, cells)]) : undefined,
    best_recall: edgeFor(page, curve, "precision", minPrecision),
    best_precision: edgeFor(page, curve, "recall", minRecall),
  };
  const choice = (goal, edge) => ({ goal, ...choiceAt(page, curve, edge) });
  const precisions = tp.map((found, edge) => (inBin(tp, edge) * found) / (found + fp[edge] || 1));
  const outranked = fp.map((_, edge) => inBin(fp, edge) * (tp[edge] - inBin(tp, edge) / 2));
  return {
    average_precision: shareOf(sum(precisions), tp[0]),
    roc_auc: shareOf(sum(outranked), tp[0] * fp[0]),
    advice: Object.entries(best).filter(([, edge]) => edge !== undefined).map(([goal, edge]) => choice(goal, edge)),
    what_if: [...new Set(thresholds)].sort((a, b) => a - b).map((wanted) => choice("what_if", page.edges.findIndex((edge) => edge >= wanted))),
  };
}

// As the report's row, with each score at the middle of its bin.
function calibrationOf({ edges }, curve) {
  const weights = curveWeights(curve);
  const scored = edges.map((low, edge) => ({
    at: (low + (edges[edge + 1] ?? 1)) / 2,
    positive: inBin(weights.tp, edge),
    negative: inBin(weights.fp, edge),
    outcomes: inBin(curve.counts.tp, edge) + inBin(curve.counts.fp, edge),
  }));
  const tenths = Array.from({ length: 10 }, (_, tenth) => scored.filter(({ at }) => Math.ceil(10 * at) === tenth + 1));
  const bins = tenths.map((own) => {
    const total = sum(own.map(({ positive, negative }) => positive + negative));
    return {
      score: sum(own.map(({ at, positive, negative }) => at * (positive + negative))) / total,
      positive_rate: sum(own.map(({ positive }) => positive)) / total,
      count: sum(own.map(({ outcomes }) => outcomes)),
      weight: total,
    };
  }).filter((bin) => bin.weight > 0);
  const whole = weights.tp[0] + weights.fp[0];
  return {
    bins,
    expected_calibration_error: sum(bins.map((bin) => bin.weight * Math.abs(bin.score - bin.positive_rate))) / whole,
    brier_score: sum(scored.map(({ at, positive, negative }) => positive * (1 - at) ** 2 + negative * at ** 2)) / whole,
    exact: false,
  };
}
