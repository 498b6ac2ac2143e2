// The charts of the live page and of the report. Each takes the data of monitor/figures.py.
"use strict";

const STYLE = getComputedStyle(document.documentElement);
const COLOR = Object.fromEntries(
  ["ink", "muted", "line", "blue", "teal", "amber", "red", "grey"].map((name) => [
    name,
    STYLE.getPropertyValue(`--${name}`).trim(),
  ]),
);
const AXIS = { gridcolor: COLOR.line, zeroline: false, fixedrange: true, automargin: true };
const drawn = new Map();

/** Draws a chart, unless it already shows just this: most change only at a refit. */
function plot(id, traces, { xaxis, yaxis, ...layout } = {}) {
  const content = JSON.stringify([traces, xaxis, yaxis, layout]);
  if (drawn.get(id) === content) return;
  drawn.set(id, content);
  const whole = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: COLOR.muted },
    margin: { l: 36, r: 12, t: 4, b: 22 },
    showlegend: traces.length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    xaxis: { ...AXIS, showgrid: false, ...xaxis },
    yaxis: { ...AXIS, ticklabelstandoff: 4, ...yaxis },
    ...layout,
  };
  Plotly.react(id, traces, whole, { displayModeBar: false, responsive: true });
}

function plotNothing(id, text) {
  const middle = { xref: "paper", yref: "paper", x: 0.5, y: 0.5, showarrow: false };
  const hidden = { visible: false };
  plot(id, [], { xaxis: hidden, yaxis: hidden, annotations: [{ ...middle, text }] });
}

function line(name, x, y, color, more = {}) {
  const mode = x.length > 1 ? "lines" : "markers";
  return { name, x, y, mode, ...more, line: { color, width: 1.8, ...more.line } };
}

function rule(x, color, dash) {
  const across = { type: "line", yref: "paper", y0: 0, y1: 1, layer: "below" };
  return { ...across, x0: x, x1: x, line: { color, dash, width: 1.2 } };
}

/** Counts bars, so that nights and weekends take no room, and is labelled with times. */
function timeAxis({ bar, ms }, daily, id) {
  const labels = Math.max(2, Math.floor(byId(id).clientWidth / 125));
  const at = (place) => bar[0] + ((place + 0.5) / labels) * (last(bar) - bar[0]);
  const places = [
    ...new Set(Array.from({ length: labels }, (_, i) => bar.findIndex((b) => b >= at(i)))),
  ];
  return {
    tickvals: places.map((place) => bar[place]),
    ticktext: places.map((place) => shortTime(ms[place], last(ms) - ms[0], daily)),
    tickangle: 0,
    ticks: "outside",
    tickcolor: COLOR.line,
    unifiedhovertitle: { text: "%{text}" },
  };
}

const hoverTimes = ({ ms }, daily) => ms.map((each) => fullTime(each, daily));

/** Marks along the top edge, since full lines would hide a long history behind its alarms. */
function alarmMarks({ bar, alarm }) {
  const bars = bar.filter((_, place) => alarm[place]);
  return bars.map((x) => ({ ...rule(x, COLOR.red), y0: bars.length > 12 ? 0.93 : 0 }));
}

function drawK({ refits, daily }) {
  const more = { text: hoverTimes(refits, daily), line: { shape: "hv", width: 2.2 } };
  const top = Math.max(...refits.k);
  plot("k", [line("k", refits.bar, refits.k, COLOR.blue, { ...more, hovertemplate: "%{y}" })], {
    xaxis: timeAxis(refits, daily, "k"),
    yaxis: { range: [0, 1.15 * top + 0.5], dtick: Math.ceil((top + 1) / 6) },
    shapes: alarmMarks(refits),
  });
}

function drawCurve({ model }) {
  const ks = model.heldout.map((_, k) => k);
  const more = { hovertemplate: "%{y:.1%}" };
  const chosen = { x: model.k, y: model.heldout[model.k] };
  const traces = [
    line("Raw", ks, model.raw, COLOR.grey, more),
    line("De-diagonalised", ks, model.heldout, COLOR.blue, { ...more, line: { width: 2.2 } }),
    {
      x: [chosen.x],
      y: [chosen.y],
      marker: { color: COLOR.blue, size: 9 },
      showlegend: false,
      hoverinfo: "skip",
      mode: "markers",
    },
  ];
  const label = { text: `<b>k = ${model.k}</b>`, font: { color: COLOR.blue }, showarrow: false };
  const side =
    model.k > 0.8 * last(ks) ? { xanchor: "right", xshift: -4 } : { xanchor: "left", xshift: 4 };
  plot("curve", traces, {
    xaxis: { dtick: Math.ceil(ks.length / 9), unifiedhovertitle: { text: "k = %{x}" } },
    // Far past the peak the de-diagonalised curve can dive, and would flatten the rest.
    yaxis: { tickformat: ".0%", autorangeoptions: { clipmin: -0.05 }, rangemode: "tozero" },
    shapes: [rule(model.k, COLOR.blue, "dot")],
    annotations: [{ ...chosen, ...label, ...side, yanchor: "top", yshift: -5 }],
  });
}

function drawSpectrum({ model }) {
  const bars = (name, color, from, to) => {
    const y = model.spectrum.slice(from, to);
    const x = y.map((_, place) => from + place + 1);
    return { type: "bar", name, x, y, marker: { color }, hovertemplate: "%{y:.2%}" };
  };
  const market = Math.min(model.k, 1);
  const traces = [
    bars("Market", COLOR.amber, 0, market),
    bars("Other factors", COLOR.teal, market, model.k),
    bars("Left in", COLOR.grey, model.k),
  ];
  plot("spectrum", traces, {
    barmode: "overlay",
    xaxis: {
      dtick: Math.ceil((model.spectrum.length + 1) / 9),
      unifiedhovertitle: { text: "Component %{x}" },
    },
    yaxis: { type: "log", tickformat: ".1~%", tickvals: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1] },
  });
}

function drawDrift({ refits, daily }) {
  const text = hoverTimes(refits, daily);
  // The very first refit has no earlier model to be compared with.
  const known = (values) => values.map((value) => value || null);
  const width = refits.bar.length > 200 ? 1.1 : 1.8;
  const traces = [
    line("Co-movement of residuals", refits.bar, known(refits.comovement), COLOR.blue, {
      text,
      hovertemplate: "%{y:.2f}×",
      line: { width },
    }),
    line("Unexplained share (right)", refits.bar, known(refits.residual_share), COLOR.grey, {
      text,
      yaxis: "y2",
      hovertemplate: "%{y:.0%}",
      line: { width },
    }),
    { name: "Alarm", x: [null], y: [null], mode: "lines", line: { color: COLOR.red, width: 1.2 } },
  ];
  plot("drift", traces, {
    xaxis: timeAxis(refits, daily, "drift"),
    yaxis: {
      ticksuffix: "×",
      range: [0.5, Math.max(2, 1.05 * Math.max(...refits.comovement))],
      overlaying: "y2",
      tickmode: "auto",
    },
    yaxis2: {
      ...AXIS,
      side: "right",
      ticklabelstandoff: 4,
      showgrid: false,
      tickformat: ".0%",
      range: [0, Math.max(1.05, ...refits.residual_share)],
      dtick: 0.5,
    },
    shapes: alarmMarks(refits),
  });
}

function drawMap(id, { correlation }) {
  const names = correlation.symbols.map(plain);
  const places = names.map((_, place) => place);
  const trace = {
    type: "heatmap",
    z: correlation[id].matrix,
    text: names.map((row) => names.map((column) => `${row} and ${column}`)),
    hovertemplate: "%{text}: %{z:.2f}<extra></extra>",
    zmin: -1,
    zmax: 1,
    colorscale: [
      [0, "#8f1d28"],
      [0.25, "#e0808a"],
      [0.5, "#ffffff"],
      [0.75, "#5b8fdc"],
      [1, "#10336b"],
    ],
    colorbar: { thickness: 7, outlinewidth: 0, tickvals: [-1, 0, 1], xpad: 2, len: 0.7 },
  };
  const labelled = places.filter((place) => place % Math.ceil(places.length / 14) === 0);
  const short = (name) => plain(name.length > 11 ? `${name.slice(0, 10)}…` : name);
  const ticktext = labelled.map((place) => short(correlation.symbols[place]));
  plot(id, [trace], {
    hovermode: "closest",
    margin: { l: 4, r: 4, t: 4, b: 4 },
    xaxis: { visible: false },
    yaxis: {
      autorange: "reversed",
      showgrid: false,
      ticks: "",
      tickvals: labelled,
      ticktext,
      tickfont: { size: 9 },
    },
  });
}

function drawPath({ path_times: times, daily }, { parts }) {
  const [market, others, residual] = parts;
  const total = market.map((value, place) => value + others[place] + residual[place]);
  const more = { text: hoverTimes(times, daily), hovertemplate: "%{y:+.2%}" };
  const traces = [
    line("Total", times.bar, total, COLOR.ink, { ...more, line: { width: 1.2 } }),
    line("Market", times.bar, market, COLOR.amber, more),
    line("Other factors", times.bar, others, COLOR.teal, more),
    line("Residual", times.bar, residual, COLOR.blue, { ...more, line: { width: 2.4 } }),
  ];
  plot("path", traces, {
    xaxis: timeAxis(times, daily, "path"),
    yaxis: { tickformat: ".2~%", zeroline: true, zerolinecolor: COLOR.grey },
  });
}
