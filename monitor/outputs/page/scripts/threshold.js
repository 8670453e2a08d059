// The slider and the target, what their threshold would have done beside what was served, and the advice.

// The outcomes that thresholds are tried on. While an incident fires, a window would mix it with better times and
// advise a threshold that no longer holds. So the incident's own take its place, or none do if the page lacks them.
function tunedOn(page, { incident, model, span, ofClass, unsettled, className }) {
  if (incident || span.name === PERIOD || !page.as_of) return { ...ofClass, unsettled };
  const concerned = incidentsOf(page, page.firing).filter(({ alerts: [lead] }) => isModel(model)(lead) && lead.class === className);
  const ongoing = concerned.find(({ scored }) => scored) ?? concerned[0];
  return ongoing ? { ...ongoing.scored, unsettled: ongoing.scored?.row.unsettled, firing: ongoing.alerts[0] } : ofClass;
}

function drawThreshold(shown) {
  const { page, incident, ofClass, tuned: { row, curve, firing, unsettled }, edge, target } = shown;
  const tooEarly = unsettled && !holdsUnsettled(page, "recall");
  fill("no-advice", tooEarly && `It is too early to try thresholds on ${firing ? "the incident that fires" : "these predictions"}, since ${whyUnsettled(page)}.`, !curve && !tooEarly && ofClass.curve && [
    "Thresholds are not advised here while an incident fires, since this window includes the time before it. ", opener(firing),
  ]);
  if (!show("tradeoff", curve && !tooEarly)) return;
  const [threshold, tried] = [page.edges[edge], choiceAt(page, curve, edge)];
  const tradeoff = shown.tuned.tradeoff ?? tradeoffOf(page, curve);
  const limits = present([page.goals.min_precision, page.goals.min_recall, target?.valid && target.least]);
  byId("threshold").value = threshold;
  byId("threshold").setAttribute("aria-valuetext", score(threshold));
  byId("threshold-value").classList.toggle("long", score(threshold).length > 6);
  fill("threshold-value", score(threshold));
  drawTarget(shown);
  fill("what-if", comparison(row, tried, page.goals.costs, limits, unsettled));
  const unscored = totalOf(row) - totalOf(tried);
  fill("unscored", unscored > 0 && `Left out at every threshold: ${counted(unscored, "outcome")} with no score.`);
  fill("tradeoff-scope", firing && `An incident is firing, so ${unsettled ? "the slider uses" : "the curve, the slider and the advice use"} its outcomes since ${when(firing.began_at, page)}, whatever the window.`);
  for (const id of ["aim", "curve"]) show(id, !unsettled);
  byId("scores-title").classList.toggle("later", !unsettled);
  drawScores(shown, threshold);
  if (unsettled) {
    fill("advice", quiet(`It is too early for precision, its curve or any advice, since ${whyUnsettled(page)}. Recall goes by the positives reported so far.`));
    return fill("advice-note");
  }
  fill("advice", advice(page.goals, tradeoff, threshold, limits));
  fill("advice-note", "Choose a row to move the slider. ", incident || firing
    ? "Advice is fitted to the whole model's outcomes during this incident, so it may not suit normal times."
    : "Advice is fitted to the outcomes shown, so check it on other times too.");
  drawCurve(shown, tried, tradeoff);
}

function drawTarget({ page, tuned: { curve }, target }) {
  if (target) setField("target-metric", target.metric);
  setField("target", target ? choice[target.metric] : "");
  if (!target || target.edge !== undefined) return fill("target-note");
  if (!target.valid) return fill("target-note", "Give a number over 0 and up to 1, such as 0.95.");
  const most = Math.max(...page.edges.map((_, edge) => choiceAt(page, curve, edge)[target.metric]));
  if (most >= target.least) return fill("target-note", "No threshold reaches that on enough outcomes to rely on.");
  fill("target-note", `No threshold reaches that. The best ${target.metric} is ${ratioBeside(most, [target.least])}.`);
}

// The cells for a value, what it became, and the change. `better` is 1 or -1 for the good way, or 0 for neither.
function compared(before, after, write, better) {
  // Sums of the same weights in another order differ by a rounding error.
  const change = before === null || after === null || Math.abs(after - before) < 1e-11 * before ? 0 : after - before;
  const size = ([count, weight].includes(write) ? write : (value) => value.toFixed(3))(Math.abs(change));
  const signed = h(!better ? "span" : change * better > 0 ? "span.good" : "span.bad", change > 0 ? "+" : "−", size);
  return [write(before), h("strong", write(after)), /[1-9]/.test(size) ? signed : quiet("–")];
}

// Unsettled outcomes lack the negatives, so only the rows without any are given.
function comparison(served, tried, costs, limits, unsettled) {
  const change = (name, measure, write, better) => [name, ...compared(measure(served), measure(tried), write, better)];
  const metrics = Object.entries(unsettled ? { recall: METRICS.recall } : METRICS);
  const rows = metrics.map(([metric, name]) => change(name, (row) => row[metric], (value) => ratioBeside(value, limits), 1));
  for (const [cell, name, better] of [["tp", "True positives", 1], ["fp", "False positives", -1], ["fn", "False negatives", -1]]) {
    if (unsettled && cell === "fp") continue;
    rows.push(change(name, (row) => row[cell], count, better));
    if (served.weighted) rows.push(change(quiet("their weight"), (row) => row.weighted[cell], weight, better));
  }
  if (costs && !unsettled) rows.push(change("Cost", (row) => costOf(costs, weightsOf(row)), weight, -1));
  return table(["Figure", "Model's own", `At ${score(tried.threshold)}`, "Change"], rows);
}

function advice({ beta, costs, min_precision: precision, min_recall: recall }, tradeoff, chosen, limits) {
  const names = {
    best_f1: "Best F1",
    best_f_beta: `Best F${beta}`,
    least_cost: `Least cost (FP ${costs?.fp}, FN ${costs?.fn})`,
    best_recall: `Best recall at precision ≥ ${precision}`,
    best_precision: `Best precision at recall ≥ ${recall}`,
    what_if: "What if",
  };
  const rows = [...tradeoff.advice, ...tradeoff.what_if].map((row) => {
    const { goal, threshold } = row;
    const cells = [score(threshold), ...ratios(row, limits), cellAmount(row, "fp"), cellAmount(row, "fn"), ...(costs ? [weight(row.cost)] : [])];
    return { chosen: threshold === chosen, cells: [chooser({ threshold }, names[goal]), ...cells] };
  });
  if (!rows.length) return quiet("Advice needs outcomes of both classes.");
  return table(["Goal", "Threshold", "Precision", "Recall", "F1", "FP", "FN", ...(costs ? ["Cost"] : [])], rows);
}

// The precision-recall curve and the score distributions.

const BARS = 50;
const UNIT_SCALE = { time: false, range: [0, 1] };

function drawCurve({ page, tuned: { row, curve } }, tried, tradeoff) {
  const point = ({ recall, precision }) => [recall ?? 0, precision ?? 0];
  const flagging = page.edges.map((_, edge) => choiceAt(page, curve, edge)).filter((each) => weightsOf(each).tp + weightsOf(each).fp);
  const points = flagging.reverse().map(point);
  points.unshift([0, points[0][1]]); // so that the area is the average precision
  draw("curve-chart", curveOptions, [points.map(([x]) => x), points.map(([, y]) => y)], { served: point(row), tried: point(tried) });
  const [precision, auc] = [ratio(tradeoff.average_precision), ratio(tradeoff.roc_auc)];
  fill("areas", tradeoff.exact
    ? `Average precision ${precision} · ROC AUC ${auc}.`
    : `Average precision ≈ ${precision} · ROC AUC ≈ ${auc}. Both are approximate, since scores in one bin count as tied.`);
}

function curveOptions(chart) {
  const dot = (plot, [recall, precision], radius, tone, how) =>
    paint(plot, (context, x, y) => {
      context.fillStyle = context.strokeStyle = colour(tone)();
      context.lineWidth = 1.5 * uPlot.pxRatio;
      context.arc(x(recall), y(precision), radius * uPlot.pxRatio, 0, 2 * Math.PI);
      context[how]();
    });
  return {
    scales: { x: UNIT_SCALE, y: UNIT_SCALE },
    axes: [axis(axisLabel("recall")), axis({ size: 32, ...axisLabel("precision") })],
    series: [{}, { stroke: colour("accent"), fill: colour("accent", "14"), width: 1.6, points: NO_POINTS }],
    hooks: { draw: [(plot) => dot(plot, chart.tried, 4, "accent", "fill"), (plot) => dot(plot, chart.served, 6.5, "text", "stroke")] },
  };
}

function drawScores({ page, tuned, className }, threshold) {
  const starts = Array.from({ length: BARS + 1 }, (_, bar) => bar / BARS);
  const heights = (atLeast) => {
    const from = (bar) => (bar < BARS ? atLeast[page.edges.indexOf(starts[bar])] : 0);
    const bars = starts.slice(0, BARS).map((_, bar) => Math.sqrt((from(bar) - from(bar + 1)) / (atLeast[0] || 1)));
    return [...bars, bars.at(-1)];
  };
  const { tp, fp } = curveWeights(tuned.curve);
  draw("scores-chart", scoresOptions, [starts, heights(tp), tuned.unsettled ? starts.map(() => null) : heights(fp)], { threshold });
  fill("scores-note", h("i.key"), `labelled ${className}`, !tuned.unsettled && [h("i.key.second"), `labelled ${page.negative}`], ` · share of each${page.weighted ? " by weight" : ""}, root scale`);
}

function scoresOptions(chart) {
  const steps = (tone) => ({ stroke: colour(tone), fill: colour(tone, "38"), paths: uPlot.paths.stepped({ align: 1 }), points: NO_POINTS });
  const mark = (plot) =>
    paint(plot, (context, x, y) => dashed(context, "text", [x(chart.threshold), plot.bbox.top], [x(chart.threshold), y(0)]));
  const shares = {
    size: 46,
    splits: (plot) => [0, 0.2, 0.5, 1].filter((root) => root <= plot.scales.y.max),
    values: (_, roots) => roots.map((root) => `${Math.round(100 * root * root)}%`),
  };
  return {
    scales: { x: UNIT_SCALE, y: { range: (_, _low, high) => [0, high] } },
    axes: [axis({ grid: { show: false } }), axis(shares)],
    series: [{}, steps("accent"), steps("second")],
    hooks: { draw: [mark] },
  };
}
