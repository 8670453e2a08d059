// Where silence is a label, a prediction younger than `wait` counts only if a label was reported for it. Such
// outcomes are unsettled: they are the positives alone, or the mistakes alone, so few figures hold for them.

const BY_DAY_FROM = 3 * 864e5; // a longer time is written without its hours

// As `is_unsettled` in views.py, since a file's reader picks periods with no server to ask.
const isUnsettled = ({ silence, mature }, [start, stop]) => Boolean(silence) && stop - silence.settled_before > (1 - mature) * (stop - start);
const holdsUnsettled = (page, metric) => page.silence.early_metrics.includes(metric);
const whyUnsettled = ({ silence }) => `a prediction with no label counts as ${silence.means === "negative" ? "negative" : "rightly served"} only once it is ${duration(silence.wait).replace(" ", "\u00a0")} old`;

function drawUnsettled({ page, model, span, unsettled }) {
  if (!unsettled) return fill("unsettled");
  const [start, settled] = [span.period[0], page.silence.settled_before];
  const earlier = { from: minute(start), to: minute(settled), model: model.model, version: model.version };
  fill("unsettled",
    h("strong", `Too early to count ${holdsUnsettled(page, "recall") ? "any figure but recall" : "these figures"}. `),
    `Predictions made since ${minute(Math.max(start, settled))} have only their reported labels, because ${whyUnsettled(page)}. `,
    "So the matrix, the rankings and the calibration are left out. ",
    start < settled && chooser(earlier, `Show the part before ${minute(settled)}`));
}

// Where outcomes count only after `wait`, a window's are those of earlier predictions.
function madeText({ made }) {
  if (!made || made[0] >= made[1]) return undefined;
  const days = made.map((time) => moment(time).slice(0, 10));
  return `predictions made from ${made[1] - made[0] > BY_DAY_FROM ? days.join(" to ") : between(made)}`;
}

function drawMadeTimes({ span, tuned }) {
  const text = madeText(span) && `Of the ${madeText(span)}.`;
  for (const card of ["confusion", "classes", "segments", "calibration", "ranking", "mistakes"]) fill(`${card}-made`, text);
  fill("tradeoff-made", !tuned.firing && text);
}
