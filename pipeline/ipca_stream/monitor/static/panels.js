// Fills the page. live.js and report.js each add what is theirs.
"use strict";

const GAUGES = [
  [
    "angle_to_half_life",
    "Turn of the factors",
    (x) => `${number((x * 180) / Math.PI, 1)}°`,
    "Mean principal angle to the factors of a half-life ago",
  ],
  [
    "absorption_ratio",
    "Absorption ratio",
    percent,
    "Share of the variance in the first five components",
  ],
  [
    "leftover_factor",
    "Leftover factor",
    (x) => `${number(x, 2)}×`,
    "Strongest common factor in the residuals, against chance",
  ],
  [
    "hotelling_t2",
    "Factor energy (T²)",
    (x) => `${number(x, 2)}×`,
    "How much the factors move, against their usual",
  ],
  [
    "residual_energy",
    "Residual energy",
    (x) => `${number(x, 2)}×`,
    "How much the residuals move, against their usual",
  ],
];
let shown = null; // the data on the page

function redraw() {
  if (shown) drawPage(shown);
}

function drawPage(data) {
  shown = data;
  byId("figures").hidden = false;
  const refitted = data.refits.bar.length > 0;
  const waiting = data.model ? "No refit since the saved model" : "No model yet";
  const draw = (id, ready, how, why = waiting) => (ready ? how(data) : plotNothing(id, why));
  draw("k", refitted, drawK);
  draw("drift", refitted, drawDrift);
  draw("curve", data.model, drawCurve);
  draw("spectrum", data.model, drawSpectrum);
  for (const id of ["before", "after"]) {
    draw(id, data.correlation, () => drawMap(id, data), "Too few residuals so far");
  }
  showMapNotes(data);
  fill("gauges", ...GAUGES.map((gauge) => gaugeOf(data.refits, ...gauge)));
  showFactors(data);
  showEvents(data);
  showSymbol(data);
  showSpan(data);
}

function showSpan({ span, path_times, daily }) {
  const { ms } = zoomedTimes(path_times);
  const [from, to] = (zoom ? [ms[0], last(ms)] : (span ?? [])).map((x) =>
    fullTime(x - (x % 1000), daily),
  );
  fill("span", span ? `${from} to ${to}${daily ? "" : " UTC"}` : "");
  byId("zoom").hidden = !span;
  byId("zoom").classList.toggle("on", zoom !== null);
}

function showMapNotes({ correlation, model, symbols }) {
  const count = correlation?.symbols.length;
  const which =
    count < symbols.length ? `${count} of ${number(symbols.length)} symbols` : "All symbols";
  byId("before-note").textContent = correlation
    ? `${which}, last ${number(correlation.rows * model.bars_per_row)} bars, in clusters`
    : "Before the filter";
  byId("after-note").textContent = correlation
    ? "The same, with the factors removed"
    : "After the filter";
}

function gaugeOf(refits, name, label, format, title) {
  const values = zoomed(refits)(
    refits[name].map((x, place) => (refits.residual_share[place] ? x : null)),
  ).filter((x) => x !== null);
  const latest = values.length ? format(last(values)) : NOTHING;
  return element(
    "div",
    { className: "gauge", title },
    element("span", {}, label),
    element("b", {}, latest),
    sparkline(values),
  );
}

function kTile({ model, k_changes }) {
  const tile = (note, tone) => ["Factors removed (k)", number(model?.k), note, tone];
  if (!model) return tile("no model yet");
  if (model.too_few_symbols) return tile("too few symbols to tell", "warn");
  if (model.fixed) return tile("fixed by --k");
  if (model.at_ceiling) return tile("at its ceiling: there may be more", "warn");
  return tile(`after ${counted(k_changes, "change")}`);
}

/** The first four tiles, followed by `more`. A tile is [label, value, note, classes]. */
function showTiles(data, ...more) {
  const { model, correlation } = data;
  const sizes = correlation && ["before", "after"].map((id) => number(correlation[id].mean, 2));
  const tiles = [
    kTile(data),
    ["Variance explained", percent(model?.heldout[model.k]), "on bars the model had not seen"],
    ["The market's share", percent(model?.spectrum[0]), "of all the variance"],
    [
      "Correlation, before and after",
      sizes ? sizes.join(" → ") : NOTHING,
      correlation ? `mean size; chance gives ${number(correlation.chance, 2)}` : "mean size",
    ],
    ...more,
  ];
  fill(
    "tiles",
    ...tiles.map(([label, value, note, classes = ""]) =>
      element(
        "div",
        { className: `tile ${classes}` },
        element("span", {}, label),
        element("b", {}, value),
        element("small", {}, ...[note].flat()),
      ),
    ),
  );
}

/** Where the latest alarm stands in `refits`, or −1. */
const lastAlarm = (refits) => refits.alarm.lastIndexOf(1);

/** A fact is [name, text]. */
function showFacts(id, facts) {
  const pair = ([name, text]) => [element("dt", {}, name), element("dd", {}, text)];
  fill(id, ...facts.map((fact) => element("div", {}, ...pair(fact))));
}

function showNotice(tone, ...sentences) {
  const said = sentences.filter(Boolean);
  Object.assign(byId("notice"), { className: tone, hidden: !said.length });
  fill("notice", ...said.map((sentence) => element("p", {}, sentence)));
}
