// The left panel: zones, metrics, notes, the forecast and the grower's visits.
import { $, formatNumber, buildElement, setText } from "./dom.js";

const CHART_SIZE = { width: 168, height: 48 };
const MAX_FULL_SIZE_ZONES = 12;
let renderedSnapshot = "";

export function renderHouse({ zones, metrics, scores, turns, forecast, notes, grower, prices, script_hold }) {
  const snapshot = JSON.stringify([zones, scores, turns, forecast, notes, grower, prices, script_hold]);
  if (snapshot === renderedSnapshot) return;
  renderedSnapshot = snapshot;
  $("#zones").classList.toggle("compact", zones.length > MAX_FULL_SIZE_ZONES);
  $("#zones").replaceChildren(...zones.map(buildZoneCard));
  $("#scores").replaceChildren(
    ...metrics.map(({ name, label, digits }) =>
      buildRow(label, scores.map((score) =>
        (score[name] === null ? "–" : formatNumber(score[name], digits))), name)),
    buildRow("Turns", [formatNumber(turns), "0"]),
  );
  setText("#prices", prices);
  setText("#script-hold", script_hold);
  $("#notes").replaceChildren(...notes.map((note) => buildElement("li", "", note)).reverse());
  $("#outbox").replaceChildren(
    ...grower.map(({ time, text }) =>
      buildElement("li", "", buildElement("small", "", `${time} `), text)).reverse());
  renderForecast(forecast);
}

function renderForecast({ days, bulletin }) {
  const formatWeekday = (day) => new Date(`${day.date}T12:00`).toLocaleDateString("en", { weekday: "short" });
  $("#forecast").replaceChildren(
    buildElement("tr", "", buildElement("td"),
      ...days.map((day, index) => buildElement("th", "", index ? formatWeekday(day) : "Today"))),
    buildRow("Sun, MJ/m²", days.map((day) => formatNumber(day.sun_mj_m2))),
    buildRow("Outdoors, °C", days.map((day) => formatNumber(day.temperature_c))),
    buildRow("Rain, %", days.map((day) => formatNumber(day.rain_chance_pct))),
    ...Object.keys(days[0].demand_mm).map((crop) =>
      buildRow(`${crop}, mm`, days.map((day) => formatNumber(day.demand_mm[crop], 1)))),
  );
  setText("#bulletin", bulletin && `Bulletin: ${bulletin}`);
}

function buildRow(header, cells, className = "") {
  return buildElement("tr", className,
    buildElement("th", "", header), ...cells.map((cell) => buildElement("td", "", cell)));
}

function buildZoneCard(zone) {
  const reading = zone.sensor_pct === null ? "none" : `${formatNumber(zone.sensor_pct, 1)} %`;
  const card = buildElement("article", zone.lost ? "lost" : zone.true_pct < zone.low_pct ? "dry" : "",
    buildElement("p", "",
      buildElement("h3", "", `${zone.zone} ${zone.crop}`),
      buildElement("span", `tag ${zone.valve}`, zone.valve)),
    buildElement("p", "",
      buildElement("strong", "", reading),
      buildElement("small", "", `true ${formatNumber(zone.true_pct, 1)}`)),
    buildChart(zone),
    buildElement("div", "faults",
      zone.place && buildElement("small", "", zone.place),
      zone.lost && buildElement("span", "tag refused", "plants lost"),
      ...zone.faults.map((kind) => buildElement("span", "tag refused", kind.replaceAll("_", " "))),
      ...zone.events.map((name) => buildElement("span", "tag world", name))),
  );
  card.title = `Zone ${zone.zone}: ${zone.crop}`;
  return card;
}

function buildChart({ history_pct: [mainHistory, baselineHistory], low_pct, high_pct }) {
  const maxPct = Math.max(high_pct, ...mainHistory, ...baselineHistory) + 2;
  const minPct = Math.min(low_pct, ...mainHistory, ...baselineHistory) - 2;
  const toY = (pct) => (CHART_SIZE.height * (maxPct - pct)) / (maxPct - minPct);
  const toX = (hour) => (CHART_SIZE.width * hour) / Math.max(mainHistory.length - 1, 48);
  const buildLine = (history, kind) => buildSvgElement("polyline", {
    class: kind, points: history.map((pct, hour) => `${toX(hour)},${toY(pct)}`).join(" "),
  });
  const svg = buildSvgElement("svg", {
    viewBox: `0 0 ${CHART_SIZE.width} ${CHART_SIZE.height}`, preserveAspectRatio: "none", "aria-hidden": true,
  });
  const band = buildSvgElement("rect", {
    y: toY(high_pct), width: CHART_SIZE.width, height: toY(low_pct) - toY(high_pct),
  });
  svg.append(band, buildLine(baselineHistory, "baseline-run"), buildLine(mainHistory, "main-run"));
  return svg;
}

function buildSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
