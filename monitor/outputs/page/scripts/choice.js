// What the reader has chosen. It is kept in the URL's fragment, so that a link shows the same view.

const PERIOD = "period";
const SEGMENT = "segment.";
const KEYS = ["incident", "model", "version", "class", "window", "from", "to", "threshold", "precision", "recall", "ranking", "mistakes", "sort"];
// Choosing one of a group drops the others.
const ALTERNATIVES = [[["window"], ["from", "to"], ["incident"]], [["threshold"], ["precision"], ["recall"]]];

let choice = {};

function readChoice() {
  const given = [...new URLSearchParams(location.hash.slice(1))];
  const segment = given.filter(([key]) => key.startsWith(SEGMENT)).map(([key, value]) => [key.slice(SEGMENT.length), value]);
  choice = { ...Object.fromEntries(given.filter(([key]) => KEYS.includes(key))), segment: Object.fromEntries(segment) };
}

// A value of null takes a choice back.
function changeChoice(change) {
  if (choice.class !== undefined && (change.class ?? choice.class) !== choice.class) delete choice.threshold; // each class has its own
  for (const group of ALTERNATIVES.filter((each) => each.flat().some((key) => change[key] != null))) {
    for (const key of group.flat()) delete choice[key];
  }
  choice = Object.fromEntries(Object.entries({ ...choice, ...change }).filter(([, value]) => value !== null));
}

function saveChoice() {
  const plain = KEYS.filter((key) => key in choice).map((key) => [key, choice[key]]);
  const segment = Object.entries(choice.segment).map(([field, value]) => [SEGMENT + field, value]);
  const fragment = `#${new URLSearchParams([...plain, ...segment])}`;
  if (fragment !== location.hash) history.pushState(null, "", fragment);
}

const isModel = (a) => (b) => a.model === b.model && a.version === b.version;
const picksPeriod = () => "from" in choice || "to" in choice;

// Without a version, a model's name stands for its busiest version of late.
function chosenModel(page) {
  const named = page.models.filter((each) => each.model === choice.model && (choice.version ?? each.version) === each.version);
  const busy = (model) => totalOf(model.views[page.opening[1]].classes[0].row);
  return named.sort((a, b) => busy(b) - busy(a) || (a.version < b.version ? -1 : 1))[0];
}

// Everything that the sections draw from. What the page does not hold falls back to the opening view.
function resolve(page) {
  const [[name, version], openingWindow, openingClass] = page.opening;
  const incident = Object.hasOwn(page.incidents, choice.incident) ? page.incidents[choice.incident] : undefined;
  const model = incident?.model ?? chosenModel(page) ?? page.models.find(isModel({ model: name, version }));
  const named = (wanted) => page.windows.find((span) => span.name === wanted);
  const picked = !incident && picksPeriod() ? pickedPeriod(page, model) : {};
  const span = incident?.window ?? picked.span ?? named(choice.window) ?? named(openingWindow);
  const view = picked.view ?? model.views[span.name];
  const f1 = view.classes.map(({ row }) => f1AtBest(row));
  const wanted = [incident?.alert.class, choice.class, openingClass].map((each) => model.classes.indexOf(each));
  const index = wanted.find((i) => i >= 0) ?? f1.indexOf(Math.min(...f1));
  // The page gains what the class has of its own.
  const ownPage = { ...page, ...page.pairs[model.classes[index]] };
  const ofClass = view.classes[index];
  const unsettled = span.name === PERIOD && isUnsettled(page, span.period);
  const tuned = tunedOn(page, { incident, model, span, ofClass, unsettled, className: model.classes[index] });
  const target = tuned.unsettled ? undefined : chosenTarget(ownPage, tuned.curve);
  const shown = {
    page: ownPage, incident, span, view, ofClass, tuned, target, unsettled,
    model: { ...model, rules: model.rules.map((rule) => ({ ...rule, firing: rule.firing && !beganAfter(page, rule, span) })) },
    problem: picked.problem,
    className: model.classes[index],
    outcomes: totalOf(ofClass.row),
    edge: target?.edge ?? nearestEdge(ownPage, choice.threshold),
    tried: "threshold" in choice || target?.edge !== undefined,
  };
  return { ...shown, inSegment: inChosenSegment(shown) };
}

// Whether the rule's alert has nothing to do with a period, which was over before the fall.
function beganAfter(page, rule, span) {
  const alerts = page.firing.filter(isModel(rule)).filter((alert) => alert.rule === rule.rule && alert.class === rule.class);
  return span.name === PERIOD && alerts.length > 0 && alerts.every((alert) => Date.parse(alert.began_at) >= span.period[1]);
}

// The view of the chosen segment, if the page has its counts. The whole model's rules and charts do not apply to it.
function inChosenSegment(shown) {
  const { segments, breakdowns } = shown.ofClass;
  const row = [...segments, ...breakdowns].find(({ segment }) => isChosenSegment(segment));
  return row && { ...shown, model: { ...shown.model, rules: [] }, ofClass: { row, points: [] }, outcomes: totalOf(row) };
}

function nearestEdge(page, threshold) {
  const wanted = Number.isFinite(parseFloat(threshold)) ? parseFloat(threshold) : page.threshold;
  const distances = page.edges.map((edge) => Math.abs(edge - wanted));
  return distances.indexOf(Math.min(...distances));
}

// Its `edge` is undefined where no threshold reaches it.
function chosenTarget(page, curve) {
  const metric = ["precision", "recall"].find((each) => each in choice);
  if (!metric || !curve) return undefined;
  const least = Number(choice[metric]);
  const valid = least > 0 && least <= 1;
  return { metric, least, valid, edge: valid ? edgeFor(page, curve, metric, least) : undefined };
}

// Once there is something to read, a refresh must not move the view, even one that the reader never chose.
function holdChoice({ page, incident, model, span, className, outcomes }) {
  if (!outcomes) return;
  if (incident || choice.model === undefined) Object.assign(choice, { model: model.model, version: model.version });
  if (choice.model === model.model) choice.version ??= model.version;
  if (!picksPeriod() && !("incident" in choice)) choice.window ??= span.name;
  if (!page.binary && (incident || choice.class === undefined)) choice.class = className;
}
