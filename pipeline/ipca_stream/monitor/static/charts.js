// The charts of the model and its drift. Each takes the data of monitor/figures.py.
"use strict";

/** Marks along the top edge, since full lines would hide a long history behind its alarms. */
function alarmMarks({ bar, alarm }) {
  const inZoom = (x) => !zoom || (x >= zoom[0] && x <= zoom[1]);
  const bars = bar.filter((x, place) => alarm[place] && inZoom(x));
  return bars.map((x) => ({ ...rule(x, "red"), y0: bars.length > 12 ? 0.93 : 0 }));
}

function drawK({ refits }) {
  const times = zoomedTimes(refits);
  const ks = zoomed(refits)(refits.k);
  const top = Math.max(...ks);
  const more = { line: { shape: "hv", width: 2.2 }, hovertemplate: "%{y}" };
  plotInTime("k", times, [line("k", times.bar, ks, "blue", more)], {
    yaxis: { range: [0, 1.15 * top + 0.5], dtick: Math.ceil((top + 1) / 6) },
    shapes: alarmMarks(refits),
  });
}

function drawCurve({ model }) {
  const ks = model.heldout.map((_, k) => k);
  const more = { hovertemplate: "%{y:.1%}" };
  const chosen = { x: model.k, y: model.heldout[model.k] };
  const traces = [
    line("Raw", ks, model.raw, "grey", more),
    line("De-diagonalised", ks, model.heldout, "blue", { ...more, line: { width: 2.2 } }),
    {
      x: [chosen.x],
      y: [chosen.y],
      marker: { color: color("blue"), size: 9 },
      showlegend: false,
      hoverinfo: "skip",
      mode: "markers",
    },
  ];
  const label = { text: `<b>k = ${model.k}</b>`, font: { color: color("blue") }, showarrow: false };
  const side =
    model.k > 0.8 * last(ks) ? { xanchor: "right", xshift: -4 } : { xanchor: "left", xshift: 4 };
  plot("curve", traces, {
    xaxis: { dtick: Math.ceil(ks.length / 9), unifiedhovertitle: { text: "k = %{x}" } },
    // Far past the peak the de-diagonalised curve can dive, and would flatten the rest.
    yaxis: { tickformat: ".0%", autorangeoptions: { clipmin: -0.05 }, rangemode: "tozero" },
    shapes: [rule(model.k, "blue", "dot")],
    annotations: [{ ...chosen, ...label, ...side, yshift: chosen.y < 0.12 ? 13 : -13 }],
  });
}

function drawSpectrum({ model }) {
  const bars = (name, fill, from, to) => {
    const y = model.spectrum.slice(from, to);
    const x = y.map((_, place) => from + place + 1);
    return { type: "bar", name, x, y, marker: { color: fill }, hovertemplate: "%{y:.2%}" };
  };
  const market = Math.min(model.k, 1);
  const traces = [
    bars("Market", color("amber"), 0, market),
    bars("Other factors", color("teal"), market, model.k),
    bars("Left in", color("grey"), model.k),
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

function drawDrift({ refits }) {
  const times = zoomedTimes(refits);
  // The very first refit has no earlier model to be compared with.
  const known = (values) => zoomed(refits)(values).map((value) => value || null);
  const [comovement, share] = [known(refits.comovement), known(refits.residual_share)];
  const width = times.bar.length > 200 ? 1.1 : 1.8;
  const traces = [
    line("Co-movement of residuals", times.bar, comovement, "blue", {
      yaxis: "y2",
      hovertemplate: "%{y:.2f}×",
      line: { width },
    }),
    line("Unexplained share (right)", times.bar, share, "grey", {
      hovertemplate: "%{y:.0%}",
      line: { width },
    }),
    line("Alarm", [null], [null], "red", { mode: "lines", line: { width: 1.2 } }),
  ];
  plotInTime("drift", times, traces, {
    yaxis: {
      side: "right",
      showgrid: false,
      tickformat: ".0%",
      range: [0, Math.max(1.05, ...share)],
      dtick: 0.5,
    },
    // The second axis is drawn on top.
    yaxis2: {
      ...axis(),
      overlaying: "y",
      ticklabelstandoff: 4,
      ticksuffix: "×",
      tickmode: "auto",
      range: [0.5, Math.max(2, 1.05 * Math.max(...comovement))],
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
    colorscale: ["against", "against-half", "card", "along-half", "along"].map((name, place) => [
      place / 4,
      color(name),
    ]),
    colorbar: { thickness: 7, outlinewidth: 0, tickvals: [-1, 0, 1], xpad: 2, len: 0.7 },
  };
  const labelled = places.filter((place) => place % Math.ceil(places.length / 30) === 0);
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
