// How numbers are written. A row is one of the report's, or is shaped as one.

const METRICS = { precision: "Precision", recall: "Recall", f1: "F1" };

const totalOf = ({ tp, fp, fn, tn }) => tp + fp + fn + tn;
const weightsOf = (row) => row.weighted ?? row; // with no weights, each outcome weighs 1
const f1AtBest = (row) => row.bounds.f1?.[1] ?? 2; // so that a row with no F1 sorts last

const COUNT = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });
const SMALL_WEIGHT = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const SMALL_SHARE = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 1 });
const count = (n) => COUNT.format(n);
const weight = (n) => (n < 1 ? SMALL_WEIGHT : COUNT).format(n);
// A count, and in a weighted task the sum of its weights. `of` takes the four cells.
const amount = (row, of) => [count(of(row)), row.weighted && h("small.weight", ` weight ${weight(of(row.weighted))}`)];
const cellAmount = (row, cell) => amount(row, (cells) => cells[cell]);
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const ratio = (value) => ratioBeside(value, []);
// Never 100% while some are missing, nor 0% once some have come.
const percent = (share) => (share > 0 && share < 0.01 ? `${SMALL_SHARE.format(100 * share)}%` : `${Math.floor(100 * share + 1e-9)}%`);
const interval = (ends) => (ends ? `${ratio(ends[0])}–${ratio(ends[1])}` : "");
const doubtMark = (row, metric) => row.doubt?.figures.includes(metric) && h("span.warn", { title: row.doubt.reason }, "*");
const ratios = (row, limits = []) => Object.keys(METRICS).map((metric) => [ratioBeside(row[metric], limits), doubtMark(row, metric)]);
const DOUBTED = "* Could be off by more than its bounds. ";
const doubtNotes = (rows) => [...new Set(present(rows.map((row) => row.doubt?.reason)))].map((reason) => h("p.warn", DOUBTED, withCode(reason)));
const score = (value) => value.toFixed(8).replace(/0{1,6}$/, "");
const modelName = ({ model, version }) => (version ? `${model} ${version}` : model);

// Three decimals, or as many as it takes not to pass for 0, 1 or one of the limits.
function ratioBeside(value, limits) {
  if (value === null) return "–";
  const passesFor = (digits) => [0, 1, ...limits].some((limit) => Math.abs(limit - value) > 1e-9 && limit.toFixed(digits) === value.toFixed(digits));
  return value.toFixed([3, 4, 5, 6, 7].find((digits) => !passesFor(digits)) ?? 8);
}

// How times are written. All are UTC.

const UNITS = [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3], ["ms", 1]];

const moment = (time) => (time === null ? "–" : new Date(time).toISOString().slice(0, 19).replace("T", " "));
const minute = (time) => moment(time).slice(0, 16);

// A live page leaves out today's date, unless the time stands beside one of another day.
function when(time, page, beside = time) {
  const isToday = (each) => page.live && page.as_of?.slice(0, 10) === moment(each).slice(0, 10);
  return isToday(time) && isToday(beside) ? moment(time).slice(11) : moment(time);
}

const between = ([start, stop]) => `${minute(start)} to ${minute(stop).slice(minute(start).slice(0, 10) === minute(stop).slice(0, 10) ? 11 : 0)}`;

function duration(ms) {
  const [unit, length] = UNITS.find(([, n]) => ms >= n) ?? UNITS[2];
  return `${count(Math.round((10 * ms) / length) / 10)} ${unit}`;
}
