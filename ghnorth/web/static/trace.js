// The right panel: the trace and the held calls.
import { $, buildElement, onSubmit } from "./dom.js";
import { postAction } from "./server.js";

const formatMinutes = (minutes) => `${+minutes.toFixed(1)}`;

export function renderTrace({ lines, held, decided = [] }) {
  const trace = $("#trace");
  const isAtEnd = trace.scrollHeight - trace.scrollTop - trace.clientHeight < 80;
  const previousHeight = trace.clientHeight;
  renderHeldCalls([...held, ...decided].sort((a, b) => a.held - b.held));
  lines.forEach(renderLine);
  if (isAtEnd && (lines.length || trace.clientHeight !== previousHeight)) scrollTraceToEnd();
}

export function scrollTraceToEnd() {
  $("#trace").scrollTop = $("#trace").scrollHeight;
}

function renderLine(line) {
  const trace = $("#trace");
  if (line.event === "round" || !trace.lastChild) trace.append(buildElement("div", "round-block"));
  trace.lastChild.append(buildElement("div", `line ${line.tone} is-${line.event}`,
    line.status && buildElement("span", `tag ${line.status}`, line.status),
    buildElement("b", "", line.lead),
    line.sent && buildSentMessages(line),
    ...(line.schemas ?? []).map(({ name, text }) => buildDetails(name, buildElement("pre", "", text))),
    line.thinking && buildDetails("thinking", buildElement("pre", "", line.thinking)),
    line.text && buildElement("span", "text", line.text),
    line.actions && buildElement("small", "", line.actions),
  ));
}

function buildDetails(summary, ...children) {
  return buildElement("details", "", buildElement("summary", "", summary), ...children);
}

function buildSentMessages({ sent, kept }) {
  const summary = `sent ${sent.length} new message${sent.length === 1 ? "" : "s"}`;
  return buildDetails(kept ? `${summary}, after ${kept} from before` : summary,
    ...sent.map((message) => buildElement("pre", "", buildElement("b", "", `${message.role}\n`), message.text)));
}

/** A row stays until its call is released, so that no other row shifts under the pointer. */
function renderHeldCalls(calls) {
  for (const form of [...$("#held").children]) {
    if (!calls.some((call) => form.id === `held-${call.held}`)) form.remove();
  }
  for (const call of calls) {
    const form = $(`#held-${call.held}`) ?? $("#held").appendChild(buildHeldCallForm(call));
    if (call.review) {
      const { decision, minutes } = call.review;
      form.outcome.value = { approve: "approved", edit: "changed", reject: "rejected" }[decision];
      form.minutes.value = formatMinutes(decision === "reject" ? 0 : minutes ?? call.minutes);
      for (const control of form.querySelectorAll("input, button")) control.disabled = true;
    }
  }
}

function buildHeldCallForm({ held, zone, minutes }) {
  const form = $("#held-call").content.firstElementChild.cloneNode(true);
  form.id = `held-${held}`;
  form.querySelector("b").textContent = `Zone ${zone}, ${formatMinutes(minutes)} min`;
  form.minutes.defaultValue = formatMinutes(minutes);
  onSubmit(form, ({ value: decision }) => {
    const isEdited = decision === "approve" && form.minutes.value !== form.minutes.defaultValue;
    postAction("/review", { held, decision, minutes: isEdited ? +form.minutes.value : null });
  });
  return form;
}
