// Polls the worker and shows what it says. Every state comes from monitor/condition.py, but for
// the two that no universe can report: that the worker is gone, and that there is no such universe.
"use strict";

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 15000; // a hidden tab still shows the state in its title
const LONGEST_PRESS_MS = 5000;
const ALARM_STANDS_FOR = 10; // refits
const OFFLINE = {
  label: "Offline",
  tone: "bad",
  detail: "the worker does not answer; see its log, or open another worker's page",
};
let answer = null; // the last, with the time at which it came
let readings = [];
let polls = 0;
let pressedAt = -Infinity;
let timer;

async function poll() {
  clearTimeout(timer);
  const mine = ++polls;
  const data = await fetch(`live.json?${chosen}`, { signal: AbortSignal.timeout(5000) })
    .then((response) => response.json())
    .catch(() => null);
  if (mine !== polls) return;
  timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  if (!data) return showOffline();
  // To redraw under a pressed button would break off its click or drag.
  if (performance.now() - pressedAt < LONGEST_PRESS_MS) return;
  if (data.universe !== answer?.universe || data.bars < answer?.bars) zoom = closeUp = null;
  answer = { ...data, at: Date.now() };
  const missing = { label: "No such universe", tone: "bad", detail: "choose one from the list" };
  showCondition(data.condition ?? missing, data.health?.since_output);
  showUniverses(data.universes);
  if (!data.health) return hideFigures();
  drawPage(data);
  showHealth(data);
}

function hideFigures() {
  shown = null;
  byId("figures").hidden = byId("zoom").hidden = true;
  fill("span");
}

function showOffline() {
  const waited = answer?.health?.since_output;
  showCondition(OFFLINE, waited == null ? null : waited + (Date.now() - answer.at) / 1000);
  showUniverses(
    answer?.universes.map((x) => ({ ...x, label: "Unknown", tone: "", detail: "" })) ?? [],
  );
}

/** In the header, the notice and the tile alike. `age` is the seconds since the last bar. */
function showCondition({ label, tone, fresh, detail }, age) {
  const { universe, universes = [], health } = answer ?? {};
  const { here, owner } = universes.find(({ name }) => name === universe) ?? {};
  Object.assign(byId("state"), { className: tone, hidden: false });
  fill("state", label);
  fill("title", universe ?? "");
  fill("age", fresh || age == null ? "" : `Last bar ${duration(age)} ago`);
  document.title = [label, universe, "ipca-stream"].filter(Boolean).join(" · ");
  document.body.classList.toggle("stale", !fresh);
  showNotice(
    detail && tone === "good" ? "warn" : tone,
    detail && `${label}: ${detail}`,
    owner && !here && `${universe} belongs to the worker ${owner}, whose page has its charts.`,
  );
  if (!health) return;
  const tile = ["Pipeline", label, pipelineNote(health, fresh, age), `condition ${tone}`];
  showTiles(answer, driftTile(answer), tile);
}

function pipelineNote({ lag, warmth, warm_up_left }, fresh, age) {
  if (!fresh) return age == null ? "no bar so far" : `last bar ${duration(age)} ago`;
  if (warmth === 1) return `${counted(lag ?? 0, "message")} unread`;
  const left = `${number(100 * warmth)}%, with ${duration(warm_up_left)} of trading to go`;
  return [left, element("progress", { value: warmth, ariaLabel: "Warm-up" })];
}

function showUniverses(universes) {
  const [first] = universes;
  const alone = universes.length === 1 && first.here && first.name === answer.universe;
  byId("roster").hidden = alone || !first;
  const open = (universe) => choose({ universe, symbol: null, event: null, factor: null });
  fill(
    "universes",
    ...universes.map(({ name, owner, here, refusal, label, tone, detail }) =>
      row(
        button(name, name, name === answer.universe, () => open(name)),
        element("b", { className: tone }, label),
        here ? `${owner} (this worker)` : (owner ?? NOTHING),
        [detail, refusal && refusal !== detail && `This worker could not run it: ${refusal}`]
          .filter(Boolean)
          .map((sentence) => element("div", {}, sentence)),
      ),
    ),
  );
}

function driftTile({ refits, daily, alarm_count, model }) {
  const place = lastAlarm(refits);
  if (!refits.bar.length) return ["Factor structure", NOTHING, "no refit yet"];
  if (place < 0) return ["Factor structure", "Steady", "no alarm so far", "good"];
  const { day, time } = clock(refits.ms[place]);
  const note = `${counted(alarm_count, "alarm")}, last ${daily ? day : `${day} ${time}`}`;
  const fresh = model.number - refits.model[place] < ALARM_STANDS_FOR;
  return ["Factor structure", fresh ? "Changed" : "Steady", note, fresh ? "bad" : "good"];
}

function showHealth({ health, bars, universe }) {
  const reading = { universe, clock: health.clock, ticks: health.ticks };
  const comparable = (old) => old.universe === universe && old.ticks <= reading.ticks;
  readings = [...readings.filter(comparable), reading].slice(-6);
  const seconds = reading.clock - readings[0].clock;
  const { ok = 0, outlier = 0, silent = 0, warming = 0, open = 0 } = health.symbols;
  showFacts("health", [
    ["Ticks a second", number(seconds > 0 ? (reading.ticks - readings[0].ticks) / seconds : null)],
    ["Ticks", number(health.ticks)],
    ["Late / rejected", `${number(health.late)} / ${number(health.rejected)}`],
    ["Bars", number(bars)],
    ["Latency, median / p99", health.latency?.map((each) => duration(each)).join(" / ") ?? NOTHING],
    ["Event time behind the clock", duration(health.watermark_delay)],
    ["Model age", duration(health.model_age)],
    ["Symbols filtered / silent", `${number(ok + outlier)} / ${number(silent)}`],
    ["Symbols warming or opening", number(warming + open)],
    ["Commits / restores", `${number(health.commits)} / ${number(health.restores)}`],
  ]);
}

addEventListener("pointerdown", () => (pressedAt = performance.now()));
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => (pressedAt = -Infinity));
}
document.addEventListener("visibilitychange", () => document.hidden || poll());
byId("health").parentElement.hidden = false;
onChoice = poll;
poll();
