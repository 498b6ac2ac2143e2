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
    time: iso.slice(11, ms % 60000 ? 19 : 16),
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
  return days > 0.7 ? `${day} ${time.slice(0, 5)}` : time;
}
