// The period that the reader picked. The service sends its view; in a file it is summed from counts by step.

const MAX_POINTS = 60;

// {start, stop}, each undefined where it was left out, or {problem}.
function pickedBounds(page) {
  if (!page.as_of) return { problem: "A period cannot be picked, since there are no times in the data." };
  const { from: start, to: stop } = readBounds(choice, Date.parse(page.as_of));
  const unread = Number.isNaN(start) ? choice.from : Number.isNaN(stop) ? choice.to : undefined;
  if (unread !== undefined) return { problem: `“${unread}” is not a time. Give one such as ${minute(page.as_of)}, or a duration before now such as -6h.` };
  return start >= stop ? { problem: "The period must start before it ends." } : { start, stop };
}

// {span, view}, or {problem}; neither while the service has yet to answer.
function pickedPeriod(page, model) {
  const { start = -Infinity, stop = Infinity, problem } = pickedBounds(page);
  if (problem) return { problem };
  if (page.live) return page.refusal ? { problem: page.refusal } : { span: servedPeriod(page, [start, stop]) };
  if (!page.steps) return { problem: "This file has too many counts to hold them by time. Run the replay again with --from and --to." };
  const { starts, maturity, unsettled } = page.steps.slots;
  const edges = [...starts, page.steps.stop];
  const steps = model.stored[0].steps.flatMap((_, step) => (edges[step + 1] > start && edges[step] < stop ? [step] : []));
  if (!steps.length) return { problem: `There are no counts in that period. This file covers ${between([edges[0], edges.at(-1)])}.` };
  const size = Math.ceil(steps.length / MAX_POINTS);
  const points = steps.flatMap((_, i) => (i % size ? [] : [steps.slice(i, i + size)]));
  const slots = {
    starts: points.map(([step]) => starts[step]),
    maturity: points.map((own) => Math.min(...own.map((step) => maturity[step]))),
    unsettled: points.map((own) => own.some((step) => unsettled[step])),
  };
  const period = [edges[steps[0]], edges[steps.at(-1) + 1]];
  const ranking = summedRanking(page, steps);
  const span = { name: PERIOD, period, slots, complete_since: null, ranking, ranked: ranking.length, step: page.steps.length };
  return { span, view: { ...summedView(page, model, steps, size), rank: ranking.find(isModel(model)) } };
}

const holdsEveryClass = (page, model) => model.classes.length === page.class_count;
const rankings = new Map(); // by the first and last step, since each move of the slider draws the page again

function summedRanking(page, steps) {
  const key = `${steps[0]} ${steps.at(-1)}`;
  if (rankings.has(key)) return rankings.get(key);
  const standings = page.models.filter((model) => holdsEveryClass(page, model)).map((model) => {
    const standing = standingOf(page, summedGroups(page, model, steps, steps.length));
    return standing && { model: model.model, version: model.version, ...standing };
  });
  return rankings.set(key, rankingOf(present(standings))).get(key);
}

// The service narrows a period to what it has stored. Where nothing is left, the reader's own times stand.
function servedPeriod(page, asked) {
  const span = page.windows.find(({ name }) => name === PERIOD);
  return span && span.period[0] === span.period[1] ? { ...span, period: asked, complete_since: null } : span;
}

// A view as the service would give it, less its rank and the estimate.
function summedView(page, model, steps, size) {
  const groups = summedGroups(page, model, steps, size);
  const averages = holdsEveryClass(page, model) ? averagesOf(groups.flatMap((group) => group.rows)) : [];
  return { classes: groups.flatMap((group) => group.classes), confusion: groups[0].confusion, predictions: 0, averages };
}

function summedGroups(page, model, steps, size) {
  const namesOf = (group) => (page.paired ? [model.classes[group]] : model.classes);
  return model.stored.map((stored, group) => summedGroup(page, stored, namesOf(group), steps, size));
}

// A table has a grid of numbers for each layer of a matrix. The grids of classes are by true class, then predicted.
function summedGroup(page, stored, names, steps, size) {
  const layers = page.weighted ? ["counts", "sums", "squares"] : ["counts"];
  const zeros = (rows, columns) => Object.fromEntries(layers.map((layer) => [layer, Array.from({ length: rows }, () => Array(columns).fill(0))]));
  const blank = () => zeros(names.length + 1, names.length + 1);
  const slots = Array.from({ length: Math.ceil(steps.length / size) }, blank);
  const [whole, bins, segments, breakdowns] = [blank(), zeros(2, page.edges.length), new Map(), new Map()];
  const tableOf = (tables, segment) => {
    const key = JSON.stringify(segment);
    if (!tables.has(key)) tables.set(key, { segment, table: blank() });
    return tables.get(key).table;
  };
  const segmentTables = (segment) =>
    [tableOf(segments, segment), ...Object.entries(segment).map(([field, value]) => tableOf(breakdowns, { [field]: value }))];
  const tablesOfCell = [];
  for (const [i, step] of steps.entries()) {
    const numbers = stored.steps[step];
    for (let at = 0; at < numbers.length; at += 1 + layers.length) {
      const cell = numbers[at];
      const [values, predicted, truth, bin] = stored.cells[cell];
      let tables = [whole, slots[Math.floor(i / size)]];
      if (bin) tables = [bins];
      else if (values.length) tables = tablesOfCell[cell] ??= segmentTables(segmentOf(page, values));
      const [row, column] = bin ? [Math.min(truth, 1), bin - 1] : [truth, predicted];
      for (const table of tables) layers.forEach((layer, n) => (table[layer][row][column] += numbers[at + 1 + n]));
    }
  }
  const curve = page.paired ? curveOf(bins) : null;
  const classes = names.map((_, index) => {
    const matrixIn = (table) => mapValues(table, (grid) => oneAgainstRest(grid, index));
    const rowsIn = (tables) => [...tables.values()].map(({ segment, table }) => ({ segment, ...rowOf(matrixIn(table)) }));
    return {
      row: rowOf(matrixIn(whole)),
      segments: rowsIn(segments),
      segment_count: segments.size,
      breakdowns: rowsIn(breakdowns),
      points: slots.length > 1 ? slots.map((slot) => rowOf(matrixIn(slot))) : [],
      curve,
    };
  });
  const confusion = whole.counts.flatMap((line, truth) =>
    line.map((n, predicted) => ({ predicted: names[predicted], actual: names[truth], count: n, weight: whole.sums?.[truth][predicted] })));
  return { classes, confusion, whole, rows: classes.map(({ row }) => row) };
}

// By sums alone, since a difference of weights leaves a residue where there should be 0.
function oneAgainstRest(grid, index) {
  const [own, others] = [grid[index], grid.toSpliced(index, 1)];
  const elsewhere = (line) => line.reduce((total, n, column) => (column === index ? total : total + n), 0);
  return { tp: own[index], fp: sum(others.map((line) => line[index])), fn: elsewhere(own), tn: sum(others.map(elsewhere)) };
}

function curveOf(bins) {
  const atLeast = (inBins) => inBins.map((_, edge) => sum(inBins.slice(edge)));
  const curve = mapValues(bins, ([positives, negatives]) => ({ tp: atLeast(positives), fp: atLeast(negatives) }));
  const { tp, fp } = curveWeights(curve);
  return tp[0] + fp[0] ? curve : null;
}
