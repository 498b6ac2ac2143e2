// The panels in which the reader chooses: a factor, an event and a symbol. Choices live in the
// address, so a link shows the same view.
"use strict";

const PARTS = {
  market: ["Market", "amber"],
  others: ["Other factors", "teal"],
  residual: ["Residual", "blue", { width: 2.4 }],
  overnight: ["Overnight", "violet"],
  warm_up: ["Warm-up", "grey"],
};
const TWIN_COLORS = ["amber", "teal", "violet"];
const AS_CHANGE = { hovertemplate: "%{y:+.2%}" };
let chosen = new URLSearchParams(location.hash.slice(1));
let onChoice = () => redraw();
let closeUp = null; // kept, as the live list moves on
let listedSymbols = "";

/** A null takes a choice back. */
function choose(choices) {
  for (const [name, value] of Object.entries(choices)) {
    if (value === null) chosen.delete(name);
    else chosen.set(name, value);
  }
  history.replaceState(null, "", `#${chosen}`);
  onChoice();
}

/** For a choice whose chart may be off the screen, as it is on a phone. */
function chooseAndShow(choices, id) {
  choose(choices);
  byId(id).closest("section").scrollIntoView({ block: "nearest" });
}

function plotChanges(id, times, traces, layout) {
  const yaxis = { tickformat: ".2~%", zeroline: true, zerolinecolor: color("grey") };
  plotInTime(id, times, traces, { yaxis, ...layout });
}

function showFactors({ model, factors, factor_paths, path_times }) {
  const pathOf = ({ id }) => fromZero(zoomed(path_times)(factor_paths[id] ?? [0]));
  const nameOf = (each) => (each === factors[0] ? `${each.label} (the market)` : each.label);
  const wanted = chosen.get("factor") ?? factors[0]?.id;
  const factor = factors.find(({ id }) => id === Number(wanted));
  fill(
    "factors",
    ...factors.map((each, place) =>
      row(
        button(each.id, nameOf(each), each === factor, () =>
          chooseAndShow({ factor: each.id }, "factor"),
        ),
        percent(model.spectrum[place]),
        sparkline(pathOf(each)),
        change(last(pathOf(each))),
      ),
    ),
  );
  fill("factor-name", factor ? `Factor ${factor.id}: ${nameOf(factor)}` : "A factor's path");
  const link = (x) => button(x, x, null, () => chooseAndShow({ symbol: x }, "path"));
  const side = (name, symbols = []) =>
    symbols.length ? element("p", {}, name, ...symbols.map(link)) : "";
  fill("sides", side("Rise with it:", factor?.up), side("Fall:", factor?.down));
  const absent = wanted ? `Factor ${wanted} is not being removed` : "No factor is removed";
  if (!factor) return plotNothing("factor", model ? absent : "No model yet");
  const times = zoomedTimes(path_times);
  const colorName = factor === factors[0] ? "amber" : "teal";
  plotChanges("factor", times, [line("Factor", times.bar, pathOf(factor), colorName, AS_CHANGE)]);
}

function showEvents({ moves, moves_cover, close_ups, span, daily }) {
  const sort = ["ms", "residual"].find((name) => name === chosen.get("sort")) ?? "zscore";
  const listed = sort === "ms" ? moves.zscore.toSorted((a, b) => b.ms - a.ms) : moves[sort];
  for (const head of document.querySelectorAll("[data-sort]")) {
    head.parentElement.ariaSort = head.dataset.sort === sort ? "descending" : null;
  }
  const key = chosen.get("event") ?? moves.zscore[0]?.key;
  closeUp = [...close_ups, closeUp].find((each) => each?.key === key) ?? null;
  const cover =
    moves_cover === undefined ? "the whole replay" : `the last ${counted(moves_cover, "bar")}`;
  fill("moves-note", `One line an episode, from ${cover}. Returns are logs`);
  const when = (ms) => {
    const { day, time } = clock(ms);
    return daily ? fullTime(ms, daily) : span[1] - span[0] > 43200000 ? `${day} ${time}` : time;
  };
  fill(
    "moves",
    ...listed.map((move) => {
      const pick = () => chooseAndShow({ event: move.key, symbol: move.symbol }, "close-up");
      const cells = [
        when(move.ms),
        change(move.ret),
        change(move.residual),
        signed(move.zscore, 1),
      ];
      return row(button(move.key, move.symbol, move.key === key, pick), ...cells);
    }),
  );
  drawCloseUp(key ? "That event has left the list" : "No z-score has reached 3", daily);
}

function drawCloseUp(whyNone, daily) {
  fill(
    "event-name",
    closeUp ? `${closeUp.symbol} around ${fullTime(closeUp.ms, daily)}` : "An event",
  );
  const twins = closeUp?.twins.length ? `. Its twins: ${closeUp.twins.join(", ")}` : "";
  fill("event-note", `Cumulative log return. A warm-up or night may lack a residual${twins}`);
  if (!closeUp) return plotNothing("close-up", whyNone);
  const { times, paths, bar } = closeUp;
  const trace = (name, path, colorName, width) =>
    line(name, times.bar, path, colorName, { ...AS_CHANGE, line: { width } });
  const traces = paths.flatMap(({ symbol, total, residual }, place) =>
    place
      ? trace(plain(symbol), total, TWIN_COLORS[place - 1], 1.2)
      : [trace(plain(symbol), total, "ink", 1.2), trace("Its residual", residual, "blue", 2.4)],
  );
  plotChanges("close-up", times, traces, {
    xaxis: { range: [times.bar[0], last(times.bar) + 1], fixedrange: true },
    shapes: [rule(bar, "red", "dot")],
  });
}

function showSymbol({ symbols, paths, path_times }) {
  if (listedSymbols !== (listedSymbols = JSON.stringify(symbols))) {
    byId("symbols").replaceChildren(...symbols.map((value) => element("option", { value })));
  }
  const symbol = chosen.get("symbol") ?? paths[0]?.symbol;
  const path = paths.find((each) => each.symbol === symbol);
  fill("chosen", symbol ?? "a symbol");
  if (!path) return plotNothing("path", whyNoPath(symbol, symbols, paths));
  const times = zoomedTimes(path_times);
  const parts = Object.entries(path.parts)
    .map(([name, values]) => [PARTS[name], fromZero(zoomed(path_times)(values))])
    .filter(([, values]) => values.some(Boolean));
  const total = times.bar.map((_, at) => parts.reduce((sum, [, values]) => sum + values[at], 0));
  const traces = [[["Total", "ink", { width: 1.2 }], total], ...parts].map(
    ([[name, colorName, style], values]) =>
      line(name, times.bar, values, colorName, { ...AS_CHANGE, line: style }),
  );
  const marked = chosen.has("event") && closeUp?.symbol === symbol;
  plotChanges("path", times, traces, { shapes: marked ? [rule(closeUp.bar, "red", "dot")] : [] });
}

function whyNoPath(symbol, symbols, paths) {
  if (symbol === undefined) return "No bars yet";
  if (!symbols.includes(symbol)) return `There is no symbol ${symbol} here`;
  return `${symbol} was filtered, but this page holds only ${counted(paths.length, "path")}`;
}

// Only a finished entry is looked up: on the way to META lies MET.
byId("symbol").onchange = ({ target }) => {
  const typed = target.value.trim();
  const alike = shown.symbols.filter((symbol) => symbol.toLowerCase() === typed.toLowerCase());
  if (typed) choose({ symbol: alike.length === 1 ? alike[0] : typed });
  target.value = "";
};
for (const head of document.querySelectorAll("[data-sort]")) {
  head.onclick = () => choose({ sort: head.dataset.sort });
}
addEventListener("hashchange", () => {
  chosen = new URLSearchParams(location.hash.slice(1));
  onChoice();
});
