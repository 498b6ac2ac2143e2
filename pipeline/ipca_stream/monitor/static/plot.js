// How every chart is drawn: its theme, and the time axis and zoom that the time charts share.
"use strict";

const FEWEST_BARS_SHOWN = 8;
const drawn = new Map();
let zoom = null; // [first, last], in bars; null for all

function color(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
}

const axis = () => ({
  gridcolor: color("line"),
  zeroline: false,
  fixedrange: true,
  automargin: true,
});

/** Draws a chart, unless it already shows just this: most change only at a refit. */
function plot(id, traces, { xaxis, yaxis, ...layout } = {}) {
  const box = byId(id);
  const whole = {
    width: box.clientWidth,
    height: box.clientHeight,
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: color("muted") },
    paper_bgcolor: color("card"),
    plot_bgcolor: color("card"),
    margin: { l: 36, r: 12, t: 4, b: 22 },
    showlegend: traces.filter((trace) => trace.showlegend !== false).length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    hoverlabel: { bgcolor: color("card"), font: { color: color("ink") }, namelength: -1 },
    // A finger must scroll the page, so it zooms with the header's buttons.
    dragmode: xaxis?.fixedrange === false && !matchMedia("(pointer: coarse)").matches && "zoom",
    xaxis: { ...axis(), showgrid: false, ...xaxis },
    yaxis: { ...axis(), ticklabelstandoff: 4, ...yaxis },
    ...layout,
  };
  const content = JSON.stringify([traces, whole]);
  if (drawn.get(id) === content) return;
  Plotly.react(box, traces, whole, { displayModeBar: false, doubleClick: false, showTips: false });
  if (!drawn.has(id)) {
    box.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
      drawn.set(id, "");
      if (from !== undefined) zoomTo([from, to]);
    });
    box.on("plotly_doubleclick", () => zoomTo(null));
  }
  drawn.set(id, content);
}

function plotNothing(id, text) {
  const middle = { xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false };
  const hidden = { visible: false };
  const lines = text.match(/\S.{0,38}(?=\s|$)|\S{1,39}/g).map(plain);
  const annotations = [{ ...middle, text: lines.join(" <br>"), font: { size: 12 } }];
  plot(id, [], { xaxis: hidden, yaxis: hidden, annotations });
}

function line(name, x, y, colorName, more = {}) {
  const mode = x.length > 1 ? "lines" : "markers";
  return { name, x, y, mode, ...more, line: { color: color(colorName), width: 1.8, ...more.line } };
}

function rule(x, colorName, dash) {
  const across = { type: "line", yref: "paper", y0: 0, y1: 1, layer: "below" };
  return { ...across, x0: x, x1: x, line: { color: color(colorName), dash, width: 1.2 } };
}

/** Shows these bars, or as many that exist, in every time chart. */
function zoomTo(range) {
  const width = range && Math.max(range[1] - range[0], FEWEST_BARS_SHOWN);
  const first =
    range && Math.max(Math.min((range[0] + range[1] - width) / 2, shown.bars - width), 0);
  zoom = range && width < shown.bars ? [first, first + width] : null;
  redraw();
}

/** A function that cuts a series at these times down to the zoom and a point on each side. */
function zoomed({ bar }) {
  if (!zoom) return (values) => values;
  const first = Math.max(
    bar.findLastIndex((each) => each <= zoom[0]),
    0,
  );
  const after = bar.findIndex((each) => each >= zoom[1]);
  return (values) => values.slice(first, after < 0 ? undefined : after + 1);
}

const zoomedTimes = (times, cut = zoomed(times)) => ({ bar: cut(times.bar), ms: cut(times.ms) });
const fromZero = (path) => path.map((value) => value - path[0]);

/** The x axis counts bars, so that nights and weekends take no room, and is labelled with times. */
function plotInTime(id, { bar, ms }, traces, { xaxis, ...layout } = {}) {
  const range = xaxis?.range ?? [...(zoom ?? [0, shown.bars])];
  const labels = Math.max(2, Math.floor(byId(id).clientWidth / 125));
  const at = (place) => range[0] + ((place + 0.4) / labels) * (range[1] - range[0]);
  const nexts = Array.from({ length: labels }, (_, i) => bar.findIndex((each) => each >= at(i)));
  const places = [...new Set(nexts)].filter((place) => place >= 0);
  // A tooltip's title can only show x, so the time is the first line under it.
  const times = {
    x: bar,
    y: bar.map(() => 0),
    yaxis: "y3",
    text: ms.map((each) => fullTime(each, shown.daily) + (shown.daily ? "" : " UTC")),
    hovertemplate: "<b>%{text}</b><extra></extra>",
    mode: "none",
    showlegend: false,
  };
  plot(id, [times, ...traces], {
    xaxis: {
      range,
      fixedrange: false,
      tickvals: places.map((place) => bar[place]),
      ticktext: places.map((place) => shortTime(ms[place], last(ms) - ms[0], shown.daily)),
      tickangle: 0,
      ticks: "outside",
      tickcolor: color("line"),
      spikecolor: color("grey"),
      spikethickness: -2,
      unifiedhovertitle: { text: " " },
      ...xaxis,
    },
    hoverdistance: -1,
    yaxis3: { overlaying: "y", visible: false, fixedrange: true },
    ...layout,
  });
}

for (const control of byId("zoom").children) {
  control.onclick = () => {
    const [first, end] = zoom ?? [0, shown.bars];
    const [from, to] = control.value.split(" ").map((share) => first + share * (end - first));
    zoomTo(control.value ? [from, to] : null);
  };
}

// A browser lays out for paper without telling the charts, so they are fitted beforehand.
for (const type of ["beforeprint", "afterprint"]) {
  addEventListener(type, () => {
    document.body.classList.toggle("printing", type === "beforeprint");
    redraw();
  });
}
addEventListener("resize", () => redraw());
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
