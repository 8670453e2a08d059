// The averages and the ranking of a period picked in a file. They mirror engine/metrics/confusion.py and comparison.py,
// and a test holds them equal.
//
// A table is a group's grids by true class, then predicted. The last row and column are the negative or unlisted class.

const mean = (numbers) => sum(numbers) / numbers.length;
const occurs = ({ tp, fp, fn }) => tp + fp + fn > 0;
const gridSum = (grid) => sum(grid.flat());

// Over the classes that occur, with an undefined metric taken as 0.
function averagesOf(rows) {
  const found = rows.filter(occurs).map(weightsOf);
  if (!found.length) return [];
  const supports = found.map(({ tp, fn }) => tp + fn);
  const over = (parts, shares) => Object.fromEntries(Object.keys(METRICS).map((metric) =>
    [metric, sum(parts.map((cells, i) => shares[i] * (metricsOf(cells)[metric] ?? 0))) / sum(shares)]));
  const pooled = Object.fromEntries(CELLS.map((cell) => [cell, sum(found.map((cells) => cells[cell]))]));
  const even = found.map(() => 1);
  return [
    { average: "macro", ...over(found, even) },
    { average: "micro", ...over([pooled], [1]) },
    { average: "weighted", ...over(found, sum(supports) ? supports : even) },
  ];
}

// Undefined where F1 is. `groups` each have a `whole` table and the `rows` of their classes.
function standingOf(page, groups) {
  const rows = groups.flatMap((group) => group.rows);
  const [f1, bounds] = page.binary ? [rows[0].f1, rows[0].bounds.f1] : macroF1(groups);
  if (!bounds) return undefined;
  const grids = groups.map(({ whole }) => whole.sums ?? whole.counts);
  const listed = grids.map((grid) => (page.paired ? grid : grid.slice(0, -1)));
  const [total, outcomes] = [sum(grids.map(gridSum)), totalOf(rows[0])];
  return {
    f1, f1_bounds: bounds, outcomes,
    accuracy: sum(listed.flatMap((grid) => grid.map((line, truth) => line[truth]))) / total,
    majority_accuracy: sum(listed.map((grid) => Math.max(...grid.map(sum)))) / total,
    enough: (page.paired ? sum(rows.map((row) => trialsOf("f1", row))) : outcomes) >= page.min_to_rank,
  };
}

function macroF1(groups) {
  const found = groups.flatMap((group) => group.rows).filter(occurs);
  const squares = sum(groups.map(({ whole }) => gridSum(whole.squares ?? whole.counts)));
  if (!found.length || !squares) return [];
  const f1 = mean(found.map((row) => row.f1 ?? 0));
  const reach = (Z_95 * Math.sqrt(sum(groups.map(f1Variance)))) / found.length;
  const outcomes = sum(groups.map(({ whole }) => gridSum(whole.sums ?? whole.counts))) ** 2 / squares;
  const [low, high] = wilson(f1 * outcomes, outcomes);
  return [f1, [Math.max(0, Math.min(f1 - reach, low)), Math.min(1, Math.max(f1 + reach, high))]];
}

// Of the sum of a group's F1s. Each mistake moves two classes at once.
function f1Variance({ whole, rows }) {
  const slopes = [...rows.map(weightsOf).map(({ tp, fp, fn }) => shareOf(1, 2 * tp + fp + fn) ?? 0), 0];
  const loss = (index) => (rows[index]?.f1 ?? 0) * slopes[index];
  const influence = (truth, predicted) => 2 * (truth === predicted) * slopes[truth] - loss(predicted) - loss(truth);
  return gridSum((whole.squares ?? whole.counts).map((line, truth) => line.map((square, predicted) => square * influence(truth, predicted) ** 2)));
}

function rankingOf(standings) {
  const field = standings.toSorted((a, b) => b.enough - a.enough || b.f1 - a.f1 || (modelName(a) < modelName(b) ? -1 : 1));
  const separated = (better, worse) => better.f1 - worse.f1 > Math.hypot(better.f1 - better.f1_bounds[0], worse.f1_bounds[1] - worse.f1);
  return field.map((own, i) => ({ ...own, rank: i + 1, separated_from_next: field[i + 1] ? separated(own, field[i + 1]) : null }));
}
