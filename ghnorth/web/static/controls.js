// Event handlers of the buttons and forms.
import { $, queryAll, buildElement, onSubmit, setText } from "./dom.js";
import { postAction, fetchJson, waitForAction, state, showNotice } from "./server.js";
import { scrollTraceToEnd } from "./trace.js";

// Ignore the second click of a double click, except on the two step buttons.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("button:not([data-repeats])")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

export async function loadRunOptions() {
  const { breaks, ...choices } = await fetchJson("/menu");
  for (const [name, values] of Object.entries(choices)) {
    $("#run-form").elements[name].append(...values.map((value) => new Option(value)));
  }
  $("#fault-form").append(...Object.entries(breaks).map(([kind, [label, size, title]]) =>
    Object.assign(buildElement("button", "", label), { value: kind, title, faultSize: size })));
}

/** Shows a dialog, and resolves to the value of the button that closed it. */
function showDialog(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

async function replaceRun(path, body) {
  await waitForAction();
  if (!state.unsaved || (await showDialog($("#discard"))) === "discard") postAction(path, body, "Starting…");
}

/** An edited prompt is reused in later runs of the same controller. */
function startRun(overrides = {}) {
  const formValues = Object.fromEntries([...new FormData($("#run-form"))].filter(([, value]) => value !== ""));
  const prompt = formValues.controller === state.picked.controller ? state.picked.prompt : "";
  replaceRun("/start", { ...formValues, prompt, ...overrides });
}

async function submitChatRequest(text) {
  scrollTraceToEnd();
  if (text.trim() && (await postAction("/ask", { text })) !== undefined) $("#chat").reset();
}

for (const button of queryAll("[data-pace]")) {
  button.onclick = async (event) => {
    if (event.detail > 1) {
      await waitForAction();
      // A double click must not skip a review, and the step in progress may produce a held call.
      if (state.busy || state.held.length) return;
    }
    scrollTraceToEnd();
    postAction("/step", { pace: button.dataset.pace });
  };
}
$("#cancel").onclick = () => postAction("/cancel", {});

for (const button of queryAll("#examples button")) button.onclick = () => submitChatRequest(button.textContent);
onSubmit($("#chat"), (_, form) => submitChatRequest(form.text.value));
onSubmit($("#write-note"), async (_, form) => {
  const note = { text: form.text.value, days: +form.days.value };
  if ((await postAction("/note", note)) !== undefined) form.text.value = "";
});
onSubmit($("#fault-form"), (button, form) =>
  postAction("/break", { kind: button.value, zone: +form.zone.value, size: button.faultSize }));

onSubmit($("#run-form"), () => startRun());
$("#run-form").oninput = () => $("#new-run").classList.add("primary");
$("#run-form").model.addEventListener("focus", async () => {
  $("#models").replaceChildren(...(await fetchJson("/models")).map((name) => new Option(name)));
});
$("#edit-prompt").onclick = async () => {
  const choice = await showDialog($("#prompt"));
  const prompt = choice === "edited" ? $("#prompt textarea").value : "";
  if (choice) startRun({ controller: state.picked.controller, prompt });
};
$("#show-stored").onclick = async () => {
  const runs = await fetchJson("/stored");
  const select = $("#stored select");
  select.replaceChildren(...Object.keys(runs).map((name) => new Option(name, name)));
  select.onchange = () => setText("#stored-description", runs[select.value] ?? "There is none yet.");
  select.onchange();
  if (await showDialog($("#stored"))) {
    replaceRun("/open", { stored: select.value, beside: $("#run-form").beside.value });
  }
};

$("#save").onclick = async () => {
  $("#save").inert = true;
  const saved = await postAction("/save", {}, "Saving…");
  $("#save").inert = false;
  if (saved) showNotice(`Saved in ${saved.folder}. Its report.html has the plots.`);
};
