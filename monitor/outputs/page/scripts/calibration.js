// The share of positives against the mean score, in each tenth of the scores.

function drawCalibration({ page, span, unsettled, ofClass }) {
  if (!show("calibration", ofClass.curve && !unsettled)) return;
  const { bins, expected_calibration_error: error, brier_score: brier, exact } = ofClass.calibration ?? calibrationOf(page, ofClass.curve);
  draw("calibration-chart", calibrationOptions, [bins.map((bin) => bin.score), bins.map((bin) => bin.positive_rate)], { bins });
  const about = exact ? "" : "≈ ";
  fill("calibration-figures", `Expected calibration error ${about}${ratio(error)} · Brier score ${about}${ratio(brier)}. `,
    "On the dashed line, a score is the chance that it claims to be. A larger dot has more outcomes.");
  const isComplete = page.silence && span.made; // each of the window's predictions has its truth
  fill("calibration-caution", !isComplete && ofClass.calibration?.caution);
  fill("calibration-bins", table(
    ["Mean score", "Share of positives", "Outcomes"],
    bins.map((bin) => [ratio(bin.score), ratio(bin.positive_rate), [count(bin.count), page.weighted && h("small.weight", ` weight ${weight(bin.weight)}`)]]),
  ));
}

function calibrationOptions(chart) {
  const diagonal = (plot) => paint(plot, (context, x, y) => dashed(context, "quiet", [x(0), y(0)], [x(1), y(1)]));
  const dots = (plot) => {
    const most = Math.max(...chart.bins.map((bin) => bin.count));
    for (const bin of chart.bins) {
      paint(plot, (context, x, y) => {
        context.fillStyle = colour("accent")();
        context.arc(x(bin.score), y(bin.positive_rate), (2 + 4 * Math.sqrt(bin.count / most)) * uPlot.pxRatio, 0, 2 * Math.PI);
        context.fill();
      });
    }
  };
  return {
    scales: { x: UNIT_SCALE, y: UNIT_SCALE },
    axes: [axis(axisLabel("score")), axis({ size: 32, ...axisLabel("share of positives") })],
    series: [{}, { stroke: colour("accent"), width: 1.6, points: NO_POINTS }],
    hooks: { draw: [diagonal, dots] },
  };
}
