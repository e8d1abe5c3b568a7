// The HTTP client, and polling of the server's state.
import { $, setText } from "./dom.js";

const BUSY_POLL_MS = 120;
const IDLE_POLL_MS = 1000;
const CONNECTION_ERROR_MESSAGE = "The server does not respond. Is ghnorth serve still running?";

export let state = { run: "", held: [] }; // the most recently rendered state
let lineCount = 0;
let onState;
let pollTimer;
let pendingPoll = Promise.resolve();
let pendingAction = Promise.resolve();

export async function fetchJson(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(path, options)
    .catch(() => Promise.reject(new Error(CONNECTION_ERROR_MESSAGE)));
  const payload = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(payload.detail);
  return payload;
}

export function showNotice(text, isError = false) {
  setText("#notice", text);
  $("#notice").classList.toggle("error", isError);
}

/** Posts an action for the displayed run. Resolves to the response body, or undefined on error. */
export function postAction(path, body, progressText = "") {
  showNotice(progressText);
  pendingAction = fetchJson(`${path}?run=${state.run}`, body)
    .then((payload) => (showNotice(""), payload), (error) => showNotice(error.message, true))
    .finally(pollState);
  return pendingAction;
}

/** Resolves once the result of the latest action has been rendered. */
export const waitForAction = () => pendingAction;

/** Calls `callback(state, isNewRun)` with each polled state. */
export function startPolling(callback) {
  onState = callback;
  pollState();
}

/** Polls are serialized, because concurrent polls could return duplicate log entries. */
function pollState() {
  pendingPoll = pendingPoll.then(async () => {
    try {
      const newState = await fetchJson(`/state?run=${state.run}&since=${lineCount}`);
      const isNewRun = newState.run !== state.run;
      lineCount = newState.lines.length + (isNewRun ? 0 : lineCount);
      state = newState;
      onState(state, isNewRun);
    } catch (error) {
      setText("#error-message", error.message);
    }
    clearTimeout(pollTimer);
    pollTimer = setTimeout(pollState, state.busy ? BUSY_POLL_MS : IDLE_POLL_MS);
  });
  return pendingPoll;
}
