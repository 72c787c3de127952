// A problem is shown beside the field that it names. Parts of the form say in `data-field` which are theirs.

import { $, el, keyed } from "./dom.js";
import { asRange } from "./spelling.js";
import { inFormWords } from "./wording.js";

const CONTROLS = "input, select, textarea";
/** A field in one of these is too narrow for a sentence. */
const ROWS = ".pair, .row, .key";

export function clearProblem() {
  $("field-error")?.remove();
  $("compose-error").textContent = "";
  for (const control of $("compose").querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

/** The part with the longest name that the field starts with: `op[1].q` goes to `op.1.q`, else `op`. */
function partAmong(parts, field) {
  const keys = field.replace(/\[(\d+)\]/g, ".$1").split(".");
  for (let length = keys.length; length > 0; length--) {
    const name = keys.slice(0, length).join(".");
    const part = parts.find(({ dataset }) => dataset.field.split(" ").includes(name));
    if (part) return part;
  }
  return null;
}

/** A problem of a whole part may quote a field within it, as one of `source` does `overlap`. */
function placeOf({ field = "", message }) {
  const quotations = [...message.matchAll(/(['`])(.+?)\1|\b(variable)\b/g)].map((match) => match[2] ?? match[3]);
  const within = (name) => {
    const part = partFor(`${field}.${name}`);
    return part?.dataset.field?.split(" ").some((path) => path.endsWith(`.${name}`)) && part;
  };
  return quotations.map(within).find(Boolean) ?? partFor(field);
}

const controlOf = (part) => part?.querySelector(".chips :checked") ?? part?.querySelector(CONTROLS);

export function explained(problem) {
  const part = placeOf(problem);
  const range = /^i?sel\./.test(part?.dataset.field) && asRange(controlOf(part).value);
  return range ? `For a range, type ${range}.` : inFormWords(problem.message, problem.field);
}

function partFor(field) {
  if ($("fields").hidden) return $("json-part");
  const parts = [...$("fields").querySelectorAll("[data-field]")];
  const steps = [...$("fields").querySelectorAll(".step.named")];
  const prefix = (position) => `steps.${keyed($("fields"), `step${position}.name`).value.trim()}.`;
  const position = steps.findLastIndex((_, k) => `${field}.`.startsWith(prefix(k)));
  if (position < 0) return partAmong(parts.filter((part) => field.startsWith("inputs.") || !part.closest(".step.named")), field);
  const own = parts.filter((part) => steps[position].contains(part));
  return partAmong(own, field.slice(prefix(position).length) || "of") ?? steps[position];
}

/** Where in the control's text the problem says that it lies. */
function offsetIn(control, { message }) {
  const [, line = 1, column] = message.match(/^[^:]*?, (?:line (\d+), )?column (\d+): /) ?? [];
  if (!column || control?.role !== "combobox") return null;
  const text = control.value.trimStart(); // As it was sent.
  const lines = text.split("\n");
  const before = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")].join("\n");
  return control.value.length - text.length + before.length;
}

function marked(text, offset) {
  const [word] = text.slice(offset).match(/^(`[^`]*`|\w+|.|)/);
  return el("code", {}, text.slice(0, offset), el("mark", {}, word || " "), text.slice(offset + word.length));
}

/** With `takesFocus`, the keyboard goes to the place at fault. */
export function showProblem(problem, takesFocus = false) {
  clearProblem();
  const part = placeOf(problem);
  if (!part) {
    $("compose-error").textContent = explained(problem);
    if (takesFocus) $("compose-error").scrollIntoView({ block: "nearest" });
    return;
  }
  const control = part.matches(".step") ? part.querySelector(CONTROLS) : controlOf(part);
  const offset = offsetIn(control, problem);
  const words = el("p", { id: "field-error", class: "error", role: "alert" }, offset !== null && marked(control.value, offset), explained(problem));
  if (part.parentNode.matches(ROWS)) part.parentNode.after(words);
  else part.append(words);
  part.closest("details")?.setAttribute("open", "");
  const invalid = part.matches(".field") && control ? control : part;
  invalid.setAttribute("aria-invalid", "true");
  invalid.setAttribute("aria-describedby", "field-error");
  if (!takesFocus) return;
  control?.focus();
  if (offset !== null) control.setSelectionRange(offset, offset);
}
