// A problem is shown beside the field that it names. Parts of the form say in `data-field` which are theirs.

import { $, el } from "./dom.js";

export function clearProblem() {
  $("field-error")?.remove();
  $("compose-error").textContent = "";
  for (const control of $("compose").querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

/** The visible part with the longest name that the field starts with: `op[1].q` goes to `op.q`, else `op`. */
function partFor(field) {
  const parts = [...$("compose").querySelectorAll("[data-field]")].filter((part) => !part.closest("[hidden]"));
  const keys = (field ?? "").replace(/\[\d+\]/g, "").split(".");
  for (let length = keys.length; length >= 0; length--) {
    const name = keys.slice(0, length).join(".");
    const part = parts.find(({ dataset }) => dataset.field.split(" ").includes(name));
    if (part) return part;
  }
  return null;
}

/** Returns the control at fault, if there is one. */
export function showProblem(problem) {
  clearProblem();
  const part = partFor(problem.field);
  if (!part) {
    $("compose-error").textContent = problem.message;
    return null;
  }
  part.append(el("p", { id: "field-error", class: "error", role: "alert" }, problem.message));
  part.closest("details")?.setAttribute("open", "");
  const control = part.querySelector("input, select, textarea");
  const marked = part.matches("fieldset") ? part : control;
  marked.setAttribute("aria-invalid", "true");
  marked.setAttribute("aria-describedby", "field-error");
  return control;
}
