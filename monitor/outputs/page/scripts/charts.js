// What the uPlot charts share.

const charts = new Map();
const colour = (name, alpha = "") => () => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim() + alpha;
const NO_POINTS = { show: false };

const axis = (options) => ({
  stroke: colour("quiet"),
  font: "11px system-ui, sans-serif",
  grid: { stroke: colour("line"), width: 1 },
  ticks: { show: false },
  gap: 4,
  size: 22,
  ...options,
});

const axisLabel = (text) => ({ label: text, labelSize: 14, labelFont: "11px system-ui, sans-serif" });

const resizer = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const [{ plot }, width] = [charts.get(target.id), target.clientWidth];
    if (width && width !== plot.width) plot.setSize({ width, height: target.clientHeight });
  }
});

// Makes the chart on first use. `options` is given an object that always holds the latest `marks`.
function draw(id, options, data, marks) {
  if (charts.has(id)) {
    Object.assign(charts.get(id), marks).plot.setData(data);
    return;
  }
  const [box, chart] = [byId(id), { ...marks }];
  const shared = { width: box.clientWidth, height: box.clientHeight, legend: { show: false }, padding: [8, 18, 0, 0] };
  chart.plot = new uPlot({ ...shared, cursor: { show: false }, ...options(chart) }, data, box);
  charts.set(id, chart);
  resizer.observe(box);
}

// uPlot caches the canvas's styles, so whatever draws on it must put them back.
function paint(plot, work) {
  plot.ctx.save();
  plot.ctx.beginPath();
  plot.ctx.setLineDash([]);
  work(plot.ctx, (x) => plot.valToPos(x, "x", true), (y) => plot.valToPos(y, "y", true));
  plot.ctx.restore();
}

function dashed(context, tone, from, to) {
  context.strokeStyle = colour(tone)();
  context.lineWidth = uPlot.pxRatio;
  context.setLineDash([4 * uPlot.pxRatio, 3 * uPlot.pxRatio]);
  context.moveTo(...from);
  context.lineTo(...to);
  context.stroke();
}

// A canvas keeps the colours that it was drawn in.
for (const query of ["(prefers-color-scheme: dark)", "print"]) {
  matchMedia(query).addEventListener("change", () => {
    for (const { plot } of charts.values()) plot.redraw();
  });
}

// One metric over time: a point for each slot, with its bounds, its limits and its incidents. Dragging picks a period.

const immatureIn = ({ maturity, unsettled }, page) => maturity.map((share, slot) => share < page.mature || unsettled[slot]);

function drawTimeline(name, { page, metric, slots, points, floors, spells, band }) {
  const { starts, maturity, unsettled } = slots;
  const id = `${name}-chart`;
  if (!show(id, points.length > 1)) {
    fill(`${name}-point`);
    return;
  }
  const blank = unsettled.map((is) => is && !holdsUnsettled(page, metric));
  const ends = points.map((row, slot) => (blank[slot] ? undefined : row.bounds[metric]));
  const values = points.map((row, slot) => (blank[slot] ? null : row[metric]));
  const size = (row) => trialsOf(metric === "flag_rate" ? metric : "f1", row);
  // A slot with a handful of outcomes among full ones would make the line plunge. Its bounds still show.
  const sizes = points.map(size).filter(Boolean).sort((a, b) => a - b);
  const least = Math.min(10, sizes[sizes.length >> 1] / 4);
  const line = values.map((value, slot) => (size(points[slot]) < least ? null : value));
  const data = [starts, ends.map((end) => end?.[1] ?? null), ends.map((end) => end?.[0] ?? null), line];
  const step = starts.at(-1) - starts.at(-2);
  const immature = immatureIn(slots, page);
  const key = present([`Each point is ${duration(step)} of predictions, counted, with its bounds`, immature.includes(true) && "hatched: immature",
    blank.includes(true) && `blank: too early to count, since ${whyUnsettled(page)}`, floors.length > 0 && "dashed: alert limit", band?.[0] < band?.[1] && "green: usual at this hour"]).join("; ");
  const describe = (slot) => {
    if (blank[slot]) return fill(`${name}-point`, `${when(starts[slot], page)} · too early to count, since ${whyUnsettled(page)}`);
    const point = () => `${when(starts[slot], page)} · ${ratioBeside(values[slot], floors)} of ${count(trialsOf(metric, points[slot]))} `;
    fill(`${name}-point`, slot === null || slot >= points.length ? [key, h("span.on-screen", ". Drag to pick a period.")] : [point(), ends[slot] && `(${interval(ends[slot])})`, immature[slot] && ` · ${percent(maturity[slot])} mature`, unsettled[slot] && "; those with no label do not count yet"]);
  };
  describe(charts.get(id)?.plot.cursor.idx ?? null);
  draw(id, timelineOptions, data, { floors, spells, band, immature, describe });
}

// From the start of the first point in the selection to the end of the last.
function pickSelection(plot) {
  const { left, width } = plot.select;
  if (!width) return;
  const [starts, first, last] = [plot.data[0], plot.posToIdx(left), plot.posToIdx(left + width)];
  const stop = starts[last + 1] ?? 2 * starts[last] - starts[last - 1];
  plot.setSelect({ width: 0, height: 0 }, false);
  choose({ from: minute(starts[first]), to: minute(Math.ceil(stop / 6e4) * 6e4) });
}

function timeLabels(plot, ticks, _axis, _space, step) {
  const range = plot.scales.x.max - plot.scales.x.min;
  const [from, to] = step < 6e4 ? [11, 19] : step < 864e5 ? [11, 16] : range < 300 * 864e5 ? [5, 10] : [0, 7];
  return ticks.map((tick) => (step < 864e5 && tick % 864e5 === 0 ? moment(tick).slice(5, 10) : moment(tick).slice(from, to)));
}

function timelineOptions(chart) {
  // The wide bounds of a thin slot would flatten the line, so they may run off the chart.
  const range = (plot) => {
    const lows = plot.data[2].filter((low) => low !== null).sort((a, b) => a - b);
    const low = Math.min(...plot.data[3].filter((value) => value !== null), ...chart.floors, lows[lows.length >> 2] ?? 0);
    const high = Math.max(...plot.data[1], ...chart.floors) || 1;
    const margin = Math.max(high - low, 0.05) / 10;
    return [Math.max(0, low - margin), Math.min(1, high + margin)];
  };
  const alone = (plot) => plot.data[3].flatMap((value, i, all) => (value !== null && all[i - 1] == null && all[i + 1] == null ? [i] : []));
  const decimals = (_plot, ticks, _axis, _space, step) => ticks.map((tick) => tick.toFixed(Math.round(step * 1000) % 10 ? 3 : 2));
  const edge = { stroke: "transparent", points: NO_POINTS };
  return {
    ms: 1,
    tzDate: (time) => uPlot.tzDate(new Date(time), "Etc/UTC"),
    cursor: { y: false, drag: { x: true, setScale: false, dist: 6 }, points: NO_POINTS, sync: { key: "time", filters: { pub: (type) => type === "mousemove" } } },
    scales: { y: { range } },
    axes: [axis({ values: timeLabels, space: 52, grid: { show: false } }), axis({ size: 38, space: 26, values: decimals })],
    series: [{}, edge, edge, { stroke: colour("accent"), width: 1.6, points: { show: false, filter: alone, size: 5, fill: colour("accent") } }],
    bands: [{ series: [1, 2], fill: colour("accent", "2e") }],
    hooks: { setCursor: [(plot) => chart.describe(plot.cursor.idx ?? null)], setSelect: [pickSelection], draw: [(plot) => markImmature(plot, chart), (plot) => markAlerts(plot, chart)] },
  };
}

// Fades and hatches each run of immature points, out to half way to their neighbours.
function markImmature(plot, { immature }) {
  const [starts, { left, top, width, height }] = [plot.data[0], plot.bbox];
  if (!immature.includes(true)) return;
  paint(plot, (context, x) => {
    const edge = (slot) => Math.round(x(((starts[slot - 1] ?? starts[slot]) + (starts[slot] ?? starts[slot - 1])) / 2));
    immature.forEach((is, slot) => is && context.rect(edge(slot), top, edge(slot + 1) - edge(slot), height));
    context.fillStyle = colour("card", "66")();
    context.fill();
    context.clip();
    context.beginPath();
    for (let at = left - height; at < left + width; at += 7 * uPlot.pxRatio) {
      context.moveTo(at, top + height);
      context.lineTo(at + height, top);
    }
    context.strokeStyle = colour("quiet", "55")();
    context.lineWidth = uPlot.pxRatio;
    context.stroke();
  });
}

function markAlerts(plot, { floors, spells, band }) {
  const { left, top, width, height } = plot.bbox;
  if (band) {
    paint(plot, (context, _, y) => {
      const [high, low] = [Math.max(top, y(band[1])), Math.min(top + height, y(band[0]))];
      context.fillStyle = colour("good", "22")();
      if (low > high) context.fillRect(left, high, width, low - high);
    });
  }
  for (const [since, until] of spells) {
    paint(plot, (context, x) => {
      const [from, to] = [Math.max(left, x(since)), Math.min(left + width, x(until))];
      context.fillStyle = colour("bad", "1a")();
      if (to >= left && since < 2 * plot.data[0].at(-1) - plot.data[0].at(-2)) context.fillRect(Math.min(from, left + width - 2), top, Math.max(to - from, 2), height);
    });
  }
  for (const floor of floors) paint(plot, (context, _, y) => dashed(context, "bad", [left, y(floor)], [left + width, y(floor)]));
}
