// Shows the data that the file holds.
"use strict";

const report = JSON.parse(byId("data").textContent);
const paths = new Map(report.paths.map((path) => [path.symbol, path]));
const choose = (symbol) => paths.has(symbol) && showPath(report, paths.get(symbol));
const alarm = lastAlarm(report.refits);

drawPage(report);
showTiles(report, [
  "Drift alarms",
  number(report.alarm_count),
  alarm < 0
    ? `in ${counted(report.bars, "bar")}`
    : `last ${fullTime(report.refits.ms[alarm], report.daily)}`,
]);
showMoves(report, "In the whole replay", ({ day, time }) => `${day} ${time}`, choose);
showPath(report, report.paths[0]);
offerSymbols([...paths.keys()].sort(), choose);
if (paths.size < report.symbols.length) {
  byId("path-note").append(`; kept for ${number(paths.size)} symbols`);
}
showFacts("This replay", "The tiles, curves and maps show its end", [
  ["Bars", number(report.bars)],
  ["Symbols", number(report.symbols.length)],
  ["Symbols in the last model", number(report.model?.symbols)],
  ["Refits", number(report.refit_count)],
  ["Rows with a residual", number(report.rows.ok + report.rows.outlier)],
  ["Of those, outliers", number(report.rows.outlier)],
  ["Rows while warming up", number(report.rows.warming)],
  ["Rows that open a session", number(report.rows.open)],
]);
