// Entry point. The run's state is on the server, and the page only renders it.
import { loadRunOptions } from "./controls.js";
import { $, queryAll, setText } from "./dom.js";
import { renderHouse } from "./house.js";
import { startPolling } from "./server.js";
import { renderTrace } from "./trace.js";

const CANCEL_BUTTON_DELAY_S = 1; // so that the button does not flicker with a fast model

function renderPage(state, isNewRun) {
  if (isNewRun) renderNewRun(state);
  renderControls(state);
  renderTrace(state);
  renderHouse(state);
  $("#welcome").hidden = $("#trace").hasChildNodes() || !state.takes_requests;
}

function renderNewRun(state) {
  $("#trace").replaceChildren();
  $("#held").replaceChildren();
  const { prompt, ...formValues } = state.picked;
  const fields = $("#run-form").elements;
  for (const [name, value] of Object.entries(formValues)) fields[name].value = value ?? "";
  fields.days.placeholder = state.stored ? "" : state.days;
  fields.hold_over_minutes.placeholder = state.stored ? "" : state.hold_over_minutes ?? "never";
  $("#new-run").classList.remove("primary");
  $("#edit-prompt").disabled = !state.prompt;
  $("#prompt textarea").value = state.prompt ?? "";
  $("#prompt [value=original]").hidden = !prompt;
  $("#fault-form select").replaceChildren(...state.zones.map(({ zone }) => new Option(`zone ${zone}`, zone)));
  for (const element of queryAll(".live-only")) element.hidden = Boolean(state.stored);
  setText("#is-stored", state.stored ? `A stored run: ${state.stored}. No model is being asked.` : "");
  setText("span.main-run, th.main-run", state.titles[0]);
  setText("span.baseline-run, th.baseline-run", state.titles[1]);
  setText("#question", state.question);
  setText("#note", state.note);
}

function renderControls(state) {
  const hasEnded = ["finished", "failed"].includes(state.status);
  const isRunning = state.busy && state.pace !== "pause";
  for (const control of queryAll("[data-pace], #fault-form button, #write-note *")) control.disabled = hasEnded;
  $("[data-pace=play]").hidden = isRunning;
  $("[data-pace=pause]").hidden = !isRunning;
  const canAsk = state.takes_requests && state.status === "ready" && !state.busy;
  for (const button of queryAll("#chat button, #examples button")) button.disabled = !canAsk;
  $("#chat input").disabled = hasEnded || !state.takes_requests;
  $("#chat input").placeholder = state.takes_requests
    ? "Give the agent a task"
    : "Only an agent with tools takes requests";

  let status = state.status;
  if (status === "ready") status = state.busy ? "playing" : state.held.length ? "your review" : status;
  const isSlow = state.waited_s >= CANCEL_BUTTON_DELAY_S;
  $("#cancel").hidden = !isSlow;
  setText("#elapsed", isSlow ? `${state.waited_s} s` : "");
  setText("#time", state.time.replace(/ (?=\d+:)/, ` of ${state.days}, `));
  setText("#status", status);
  setText("#error-message", state.problem || state.retrying || "");
  $("#status").classList.toggle("busy", state.busy);
  $("#progress").value = state.progress;
}

await loadRunOptions();
startPolling(renderPage);
