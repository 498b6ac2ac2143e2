// Numbers and times as text, and elements that hold text only.
"use strict";

const NOTHING = "–";
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const byId = (id) => document.getElementById(id);
const last = (values) => values[values.length - 1];

/** Strings among `children` become text nodes, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", {}, ...cells.map((x) => element("td", {}, ...[x].flat())));

/** A button that `fill` knows again by its value. */
function button(value, text, pressed, onclick) {
  return element("button", { value, title: text, ariaPressed: pressed, onclick }, text);
}

/** Replaces an element's children if they differ, and keeps the keyboard's place among them. */
function fill(id, ...children) {
  const [parent, fresh] = [byId(id), byId(id).cloneNode()];
  fresh.append(...children);
  if (fresh.isEqualNode(parent)) return;
  const buttons = () => [...parent.querySelectorAll("button")];
  const focused = document.activeElement;
  const place = buttons().indexOf(focused);
  parent.replaceChildren(...fresh.childNodes);
  if (place < 0) return;
  const same = buttons().find(({ value }) => value === focused.value);
  (same ?? buttons()[place] ?? last(buttons()))?.focus({ preventScroll: true });
}

function sparkline(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const points = values.map(
    (y, x) => `${x / (values.length - 1 || 1)},${(high - y) / (high - low || 1)}`,
  );
  const [svg, polyline] = ["svg", "polyline"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("class", "spark");
  svg.setAttribute("viewBox", "0 0 1 1");
  svg.setAttribute("preserveAspectRatio", "none");
  polyline.setAttribute("points", points.join(" "));
  svg.append(polyline);
  return svg;
}

/** Plotly reads tags and entities in its labels. */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

const orNothing =
  (format) =>
  (value, ...rest) =>
    value == null ? NOTHING : format(value, ...rest);

const number = orNothing((value, digits = 0) =>
  value
    .toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits })
    .replace("-", "−"),
);
const signed = (value, digits) => (value > 0 ? "+" : "") + number(value, digits);
const percent = orNothing((share) => `${number(100 * share, 1)}%`);
const change = (logReturn) => `${signed(100 * logReturn, Math.abs(logReturn) < 0.001 ? 3 : 2)}%`;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const duration = orNothing((seconds) => {
  const size = Math.abs(seconds);
  if (size < 1) return `${number(1000 * seconds)} ms`;
  if (size < 120) return `${number(seconds, size < 10 ? 1 : 0)} s`;
  if (size < 7200) return `${number(seconds / 60)} min`;
  return size < 172800 ? `${number(seconds / 3600)} h` : `${number(seconds / 86400)} days`;
});

/** The pieces of a time, in UTC. */
function clock(ms) {
  const date = new Date(ms);
  const iso = date.toISOString();
  const month = MONTHS[date.getUTCMonth()];
  return {
    year: iso.slice(0, 4),
    month,
    day: `${date.getUTCDate()} ${month}`,
    time: iso.slice(11, ms % 1000 ? 23 : ms % 60000 ? 19 : 16),
  };
}

function fullTime(ms, daily) {
  const { year, day, time } = clock(ms);
  return daily ? `${day} ${year}` : `${day} ${year} ${time}`;
}

/** As much of a time as tells it from others that are up to `span` milliseconds away. */
function shortTime(ms, span, daily) {
  const { year, month, day, time } = clock(ms);
  const days = span / 86400000;
  if (days > 300) return `${month} ${year}`;
  if (days > 8 || daily) return day;
  if (days > 0.7) return `${day} ${time.slice(0, 5)}`;
  return span > 10000 ? time.slice(0, 8) : time;
}
