// Keeps a live page current, and asks the service for what the reader chose.

const REFRESH_MS = 5000;
const OVERDUE_MS = 10000;
const PATIENCE_MS = 60000; // a page of very many series can take longer than OVERDUE_MS every time

// The choices that the service must be told. A page that holds every model need not name one, and so with classes.
function question(page) {
  if ("incident" in choice) return { incident: choice.incident };
  const model = page.models.length < page.model_count ? { model: choice.model, version: choice.version } : {};
  const className = page.models.every((each) => holdsEveryClass(page, each)) ? {} : { class_name: choice.class };
  return { ...model, ...className, ...(picksPeriod() && !pickedBounds(page).problem ? { from: choice.from, to: choice.to } : {}) };
}

// Whether the page's data is enough for what is chosen now.
function answers(page) {
  const [{ incident, from, to, model, class_name: className }, asked] = [question(page), page.asked ?? {}];
  const hasModel = model === undefined || chosenModel(page) || (asked.model === model && asked.version === choice.version);
  const hasClass = className === undefined || chosenModel(page)?.classes.includes(className) || asked.class_name === className;
  return !page.live || (incident === asked.incident && from === asked.from && to === asked.to && hasModel && hasClass);
}

// Asks the page's own address, which works behind any path prefix. Gives null if there is no answer.
async function fetchPage(page, asked) {
  const address = new URL(location.href);
  address.searchParams.set("data", "");
  const times = readBounds(asked, Date.parse(page.as_of));
  for (const [name, value] of Object.entries(asked).filter(([, given]) => given !== undefined)) {
    address.searchParams.set(name, name in times ? new Date(times[name]).toISOString() : value);
  }
  try {
    const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.status === 400 && (asked.from ?? asked.to)) {
      const [refusal, plain] = [await response.text(), await fetchPage(page, { ...asked, from: undefined, to: undefined })];
      return plain && { ...plain, asked, refusal };
    }
    const fresh = response.ok ? await response.json() : null;
    return fresh?.build ? { ...fresh, asked } : null;
  } catch {
    return null;
  }
}

// Gives a function that refreshes at once. Only the answer to the newest question counts.
function keepRefreshing(current, onPage, onSilence) {
  let [answeredAt, newest] = [Date.now(), null];

  async function refresh() {
    const request = (newest = fetchPage(current(), question(current())));
    const overdue = setTimeout(() => request === newest && onSilence(answeredAt), OVERDUE_MS);
    const page = await request;
    clearTimeout(overdue);
    if (request !== newest) return;
    newest = null;
    if (!page) return onSilence(answeredAt);
    answeredAt = Date.now();
    onPage(page);
  }

  setInterval(() => newest ?? refresh(), REFRESH_MS);
  // Browsers slow the timers of a tab that is out of sight.
  document.addEventListener("visibilitychange", () => document.hidden || (newest ?? refresh()));
  return refresh;
}

// Draws the page, and redraws it when the reader chooses or new data comes.

const SECTIONS = [
  drawControls, drawUnsettled, drawMadeTimes, drawMaturity, drawUnanswered, drawDoubt, drawIncident, drawHeadline, drawConfusion, drawSegments,
  drawThreshold, drawCalibration, drawRanking, drawMistakes,
];
const BY_SEGMENT = [drawMaturity, drawDoubt, drawHeadline];

let page = JSON.parse(byId("data").textContent);
let silentSince;

function drawPage() {
  drawStatus(page, silentSince);
  const waiting = !answers(page);
  byId("main").setAttribute("aria-busy", waiting);
  fill("missing", waiting ? !byId("main").offsetHeight && "Loading…" : missingIncident(page));
  if (!waiting && show("main", page.opening)) {
    const shown = resolve(page);
    holdChoice(shown);
    for (const section of SECTIONS) section(BY_SEGMENT.includes(section) ? shown.inSegment ?? shown : shown);
  }
  markCutLists();
}

function follow() {
  drawPage();
  if (!answers(page)) refreshNow();
}

function choose(change) {
  changeChoice(change);
  if (page.binary) delete choice.class;
  getSelection().removeAllRanges();
  follow();
  saveChoice();
  if (change.incident) byId("main").scrollIntoView();
  if (change.segment && segmentName(change.segment)) byId(byId("figures").hidden ? "mistakes" : "segment").scrollIntoView({ block: "nearest" });
}

function onFresh(fresh) {
  if (fresh.build !== page.build) return location.reload(); // the monitor was upgraded
  afterClick(() => {
    [page, silentSince] = [fresh, undefined];
    follow();
  });
}

function onSilence(since) {
  silentSince = since;
  afterClick(drawPage);
}

const typed = (id) => byId(id).value.trim() || null;
const listen = (id, type, listener) => byId(id).addEventListener(type, listener);

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-choose]") ?? target.closest("tr")?.querySelector("[data-choose]");
  if (!button) return;
  const [change, fromAfar] = [JSON.parse(button.dataset.choose), !byId("tradeoff").contains(button)];
  choose(change);
  if (fromAfar && (change.threshold ?? change.precision ?? change.recall) != null) byId("what-if").parentElement.scrollIntoView();
});
for (const id of ["model", "class"]) listen(id, "change", ({ target }) => choose(JSON.parse(target.value)));
listen("period", "submit", (event) => {
  event.preventDefault();
  choose({ incident: null, from: typed("from"), to: typed("to") });
});
for (const id of ["target", "target-metric"]) {
  listen(id, "change", () => choose({ precision: null, recall: null, [byId("target-metric").value]: typed("target") }));
}
listen("sort", "change", ({ target }) => choose({ sort: target.value }));
listen("save-chosen", "click", () => saveMistakes(page, chosenMistakes(resolve(page)).flat()));
listen("save-all", "click", () => saveMistakes(page, sorted(examplesIn(page).filter(({ predicted, truth }) => predicted !== truth))));
listen("threshold", "input", ({ target }) => {
  changeChoice({ threshold: target.value });
  drawPage();
});
// Not on every step of a drag: browsers limit how often the URL may change.
listen("threshold", "change", saveChoice);
addEventListener("hashchange", () => {
  readChoice();
  openOnIncident(page);
  follow();
});

const refreshNow = page.live ? keepRefreshing(() => page, onFresh, onSilence) : undefined;
if (page.live && new URLSearchParams(location.search).has("task")) {
  Object.assign(byId("fleet"), { href: new URL("?", location.href), hidden: false });
}
readChoice();
openOnIncident(page);
byId("history").open = !page.live && !("incident" in choice);
// With no segments to list, the ranking takes their place.
if (page.binary && !page.segment_fields.length) byId("segments-card").after(byId("ranking-card"));
follow();
