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
let listedSymbols = "";

function drawPage(data) {
  document.querySelector("main").hidden = false;
  const refitted = data.refits.bar.length > 0;
  const waiting = data.model ? "No refit yet" : "No model yet: it is still warming up";
  const draw = (id, ready, how, why = waiting) => (ready ? how(data) : plotNothing(id, why));
  draw("k", refitted, drawK);
  draw("drift", refitted, drawDrift);
  draw("curve", data.model, drawCurve);
  draw("spectrum", data.model, drawSpectrum);
  for (const id of ["before", "after"]) {
    draw(id, data.correlation, () => drawMap(id, data), "Too few residuals so far");
  }
  showMapNotes(data);
  byId("gauges").replaceChildren(...GAUGES.map((gauge) => gaugeOf(data.refits, ...gauge)));
  byId("span").textContent = data.span
    ? `${data.span.map((ms) => fullTime(ms, data.daily)).join(" to ")}${data.daily ? "" : " UTC"}`
    : "";
}

function showMapNotes({ correlation, model, symbols }) {
  const shown = correlation?.symbols.length;
  const which =
    shown < symbols.length ? `${shown} of ${number(symbols.length)} symbols` : "All symbols";
  byId("before-note").textContent = correlation
    ? `${which}, last ${number(correlation.rows * model.bars_per_row)} bars`
    : "Before the filter";
  byId("after-note").textContent = correlation
    ? "The same, with the factors removed"
    : "After the filter";
}

function gaugeOf(refits, name, label, format, title) {
  const values = refits[name].filter((_, place) => refits.residual_share[place]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const points = values.map(
    (y, x) => `${x / (values.length - 1 || 1)},${(high - y) / (high - low || 1)}`,
  );
  const [svg, polyline] = ["svg", "polyline"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 1 1");
  svg.setAttribute("preserveAspectRatio", "none");
  polyline.setAttribute("points", points.join(" "));
  svg.append(polyline);
  const latest = values.length ? format(last(values)) : NOTHING;
  return element(
    "div",
    { className: "gauge", title },
    element("span", {}, label),
    element("b", {}, latest),
    svg,
  );
}

/** The first four tiles, followed by `more`. A tile is [label, value, note, tone]. */
function showTiles({ model, correlation, k_changes }, ...more) {
  const capped = model?.at_ceiling;
  const kNote = capped
    ? "at its ceiling: there may be more"
    : `after ${counted(k_changes, "change")}`;
  const sizes = correlation && ["before", "after"].map((id) => number(correlation[id].mean, 2));
  const tiles = [
    ["Factors removed (k)", number(model?.k), model ? kNote : "warming up", capped ? "warn" : ""],
    ["Variance explained", percent(model?.heldout[model.k]), "on bars the model had not seen"],
    ["The market's share", percent(model?.spectrum[0]), "of all the variance"],
    [
      "Correlation, before and after",
      sizes ? sizes.join(" → ") : NOTHING,
      correlation ? `mean size; chance gives ${number(correlation.chance, 2)}` : "mean size",
    ],
    ...more,
  ];
  byId("tiles").replaceChildren(
    ...tiles.map(([label, value, note, tone = ""]) =>
      element(
        "div",
        { className: `tile ${tone}` },
        element("span", {}, label),
        element("b", {}, value),
        element("small", {}, note),
      ),
    ),
  );
}

/** Where the latest alarm stands in `refits`, or −1. */
const lastAlarm = (refits) => refits.alarm.lastIndexOf(1);

function row(...cells) {
  return element("tr", {}, ...cells.map((cell) => element("td", {}, ...[cell].flat())));
}

function showMoves({ moves, daily }, note, when, choose) {
  byId("moves-note").textContent = note;
  const basisPoints = (value) => `${signed(1e4 * value, Math.abs(value) < 0.001 ? 1 : 0)} bp`;
  byId("moves").replaceChildren(
    ...moves.map(({ symbol, outlier, ms, ret, residual, zscore }) => {
      // The live table is replaced every second, which would swallow some clicks.
      const pick = (event) =>
        (event.type === "pointerdown" || event.detail === 0) && choose(symbol);
      const name = [
        element("button", { title: symbol, onpointerdown: pick, onclick: pick }, symbol),
      ];
      if (outlier) name.push(element("small", {}, "outlier"));
      return row(
        name,
        daily ? fullTime(ms, daily) : when(clock(ms)),
        basisPoints(ret),
        basisPoints(residual),
        signed(zscore, 1),
      );
    }),
  );
}

function showFacts(title, note, facts) {
  byId("facts-title").textContent = title;
  byId("facts-note").textContent = note;
  byId("facts").replaceChildren(...facts.map((fact) => row(...fact)));
}

function showPath(data, path) {
  byId("chosen").textContent = path?.symbol ?? "a symbol";
  if (path && data.model) drawPath(data, path);
  else plotNothing("path", "No residuals yet");
}

function offerSymbols(symbols, choose) {
  const box = byId("symbol");
  const typed = () =>
    symbols.find((symbol) => symbol === box.value) ??
    symbols.find((symbol) => symbol.toLowerCase() === box.value.trim().toLowerCase());
  box.oninput = () => typed() !== undefined && choose(typed());
  box.onblur = () => (box.value = "");
  const listed = JSON.stringify(symbols);
  if (listed === listedSymbols) return;
  listedSymbols = listed;
  byId("symbols").replaceChildren(...symbols.map((value) => element("option", { value })));
}
