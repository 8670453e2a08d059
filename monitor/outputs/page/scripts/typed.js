// Reads the times that the reader types. All are UTC, unless they have an offset.

const TYPED_UNITS = { ms: 1, s: 1e3, min: 6e4, m: 6e4, h: 36e5, d: 864e5, w: 7 * 864e5 };
const DURATION_PART = /(\d{1,5}(?:\.\d+)?) ?(ms|min|[smhdw]) ?/g;
const DATE_AND_TIME = /^(\d{4}-\d\d-\d\d)?[T ]?(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)? ?(?:Z|(?:\+0000 )?UTC|([+-]\d\d:\d\d))?$/;

// A duration before now, a date, a date and time, or a time on the same date as `near`. NaN for anything else.
function readTime(text, now, near) {
  if (text.replace(DURATION_PART, "") === "-" && /^-\d/.test(text)) {
    const parts = [...text.matchAll(DURATION_PART)].map(([, number, unit]) => number * TYPED_UNITS[unit]);
    return Math.max(0, Math.round(now - sum(parts)));
  }
  const [, typedDate, time, zone = "Z"] = DATE_AND_TIME.exec(text) ?? [];
  if (!typedDate && !time) return NaN;
  const date = typedDate ?? moment(near).slice(0, 10);
  const clock = (time ?? "00:00").replace(/^\d:/, "0$&");
  // A browser would take 30 February for a day in March.
  return new Date(date).toJSON()?.startsWith(date) ? Date.parse(`${date}T${clock}${zone}`) : NaN;
}

// {from, to} as times, each undefined where it was left out. The same date twice means that whole day.
function readBounds({ from, to }, now) {
  const start = from === undefined ? undefined : readTime(from, now, now);
  if (from === to && /^\d{4}-\d\d-\d\d$/.test(to)) return { from: start, to: start + TYPED_UNITS.d };
  return { from: start, to: to === undefined ? undefined : readTime(to, now, Number.isFinite(start) ? start : now) };
}
