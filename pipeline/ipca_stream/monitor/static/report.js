// Shows the data that the file holds.
"use strict";

const report = JSON.parse(byId("data").textContent);
const alarm = lastAlarm(report.refits);

showNotice("warn", ...report.warnings);
byId("summary").hidden = false;
showFacts("facts", report.facts);
fill("notes", ...report.notes.map((note) => element("li", {}, note)));
showTiles(report, [
  "Drift alarms",
  number(report.alarm_count),
  alarm < 0
    ? `in ${counted(report.bars, "bar")}`
    : `last ${fullTime(report.refits.ms[alarm], report.daily)}`,
]);
drawPage(report);
