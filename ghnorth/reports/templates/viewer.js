// Trace content is inserted only as text nodes, so it is never parsed as markup.
const getElement = (id) => document.getElementById(id);
const { tracks, samples } = JSON.parse(getElement("traces").textContent);
const [sample, day, left, right] = ["sample", "day", "left", "right"].map(getElement);

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function setOptions(select, options, selectedValue) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = selectedValue;
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

function buildMoistureTable(round) {
  const buildRow = (tag, name, cells) =>
    createElement("tr", "", createElement(tag, "", name), ...cells.map((cell) => createElement(tag, "number", cell)));
  const formatPercents = (values) => values.map((value) => value?.toFixed?.(1) ?? "–");
  return createElement("table", "",
    buildRow("th", "zone", round.trueMoisture.map((_, index) => index + 1)),
    buildRow("td", "true %", formatPercents(round.trueMoisture)),
    buildRow("td", "it saw %", formatPercents(round.readings)));
}

function buildRoundCard(round, isExpanded, isLinked) {
  const [answerClass, ending, answer] = round.answer ?? ["end", "", ""];
  const answerText = answerClass === "end" ? answer : `${ending}. ${answer}`;
  const definitions = [["It said", answerText, answerClass], ["It did", round.actions, ""], ["Then", round.cost, ""]]
    .filter(([, text]) => text)
    .flatMap(([name, text, style]) => [createElement("dt", "", name), createElement("dd", style, text)]);
  const lines = round.lines.map(([style, label, text]) => createElement("p", style, createElement("b", "", label), " ", text));
  const steps = createElement("details", "", createElement("summary", "muted", "Step by step"), createElement("div", "lines", ...lines));
  steps.open = isExpanded || isLinked;
  return createElement("article", isLinked ? "linked" : "",
    createElement("h4", "", `Round ${round.number}, ${round.time}`), createElement("div", "zones", buildMoistureTable(round)), createElement("dl", "", ...definitions), steps);
}

function showDay(requestedDay = day.value, linkedRound = 0) {
  const { days, paths } = samples[sample.value];
  setOptions(day, Object.keys(days).map((number) => [number, number]), requestedDay);
  getElement("previous-day").disabled = day.selectedIndex <= 0;
  getElement("next-day").disabled = day.selectedIndex >= day.length - 1;
  for (const select of [left, right]) {
    const rounds = days[day.value]?.[select.value] ?? [];
    const path = paths[select.value];
    const isExpanded = rounds.length < 3 && innerWidth > 640;
    const cards = rounds.map((round) => buildRoundCard(round, isExpanded, select === left && round.number === linkedRound));
    const footer = !path ? "It has no trace on this seed." : rounds.length ? path : `No round on this day. ${path}`;
    select.parentNode.style.setProperty("--controller-colour", tracks[select.value].colour);
    getElement(`${select.id}-rounds`).replaceChildren(...cards, createElement("p", "muted", footer));
  }
}

function followLink() {
  const [name, sampleIndex, track, requestedDay, round] = location.hash.split("-");
  if (name !== "#trace" || !samples[sampleIndex] || !tracks[track]) return;
  if (right.value === track) right.value = left.value;
  [sample.value, left.value] = [sampleIndex, track];
  showDay(requestedDay, Number(round));
  getElement("viewer").closest("details").open = true;
  getElement("viewer").scrollIntoView();
  document.querySelector(".linked h4")?.scrollIntoView({ block: "nearest" });
}

const titles = tracks.map((track, index) => [index, track.title]);
const initialTrack = Math.max(tracks.findIndex((track) => track.hasModel), 0);
setOptions(sample, samples.map(({ name }, index) => [index, name]), 0);
setOptions(left, titles, initialTrack);
setOptions(right, titles, initialTrack ? 0 : 1);
right.parentNode.hidden = tracks.length < 2;
for (const select of [sample, day, left, right]) select.onchange = () => showDay();
getElement("previous-day").onclick = () => showDay(day[day.selectedIndex - 1].value);
getElement("next-day").onclick = () => showDay(day[day.selectedIndex + 1].value);
for (const link of document.querySelectorAll("a[href^='#trace']")) {
  // A second click on the same link changes no hash.
  link.addEventListener("click", () => link.hash === location.hash && followLink());
}
addEventListener("hashchange", followLink);
showDay();
followLink();
