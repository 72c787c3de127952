// The job being written: planned as it changes, run on request, and copied as code.

import { json } from "./api.js";
import { $, fill, latest } from "./dom.js";
import { clearProblem, showProblem } from "./field-errors.js";
import { showVariables } from "./files.js";
import { describeSource, describeVariable, offerOps, readForm, revealFields } from "./form.js";
import { compactJson } from "./format.js";
import { planView } from "./plan.js";
import { asCurl, asPython } from "./snippets.js";

const SETTLE_MS = 350;
const planning = latest();
const opening = latest();
let timer;

const jobText = () => ($("as-json").checked ? $("json").value : compactJson(readForm()));

function stopPlanning() {
  clearTimeout(timer);
  return planning();
}

async function plan() {
  const isLatest = stopPlanning();
  try {
    const planned = await json("v1/plans", { method: "POST", body: jobText() });
    if (!isLatest()) return;
    clearProblem();
    fill($("plan"), planView(planned));
  } catch (problem) {
    if (!isLatest()) return;
    fill($("plan"));
    showProblem(problem);
  }
}

function changed() {
  stopPlanning();
  revealFields();
  $("snippet").hidden = true;
  $("copied").textContent = "";
  if ($("uri").value || $("as-json").checked) timer = setTimeout(plan, SETTLE_MS);
}

function chooseVariable(name) {
  $("variable").value = name;
  describeVariable();
  changed();
}

/** Open a file or store, and offer its variables. */
export async function chooseSource(uri) {
  const isLatest = opening();
  stopPlanning();
  $("uri").value = uri;
  let description = { variables: {} };
  let problem;
  try {
    description = await json(`v1/sources?${new URLSearchParams({ uri })}`);
  } catch (error) {
    problem = Object.assign(error, { field: "source" });
  }
  if (!isLatest()) return;
  describeSource(description);
  showVariables(description, chooseVariable);
  fill($("plan"));
  if (problem) showProblem(problem);
  else chooseVariable($("variable").value);
}

async function copy(write, language) {
  try {
    $("snippet").textContent = write(jobText());
  } catch (error) {
    showProblem(error);
    return;
  }
  $("snippet").hidden = false;
  try {
    await navigator.clipboard.writeText($("snippet").textContent);
    $("copied").textContent = `Copied as ${language}.`;
  } catch {
    // Browsers keep the clipboard from pages that come over plain HTTP from another machine.
    getSelection().selectAllChildren($("snippet"));
    $("copied").textContent = "Selected below, ready to copy.";
  }
}

export function startComposer(ops, onSubmitted) {
  let isSubmitting = false;
  offerOps(ops);
  describeSource({ variables: {} });
  $("compose").addEventListener("input", (event) => event.target !== $("uri") && changed());
  $("uri").addEventListener("change", () => $("uri").value && chooseSource($("uri").value));
  $("variable").addEventListener("change", () => chooseVariable($("variable").value));
  $("as-json").addEventListener("change", () => {
    if ($("as-json").checked) $("json").value = compactJson(readForm());
    $("json-part").hidden = !$("as-json").checked;
    $("fields").hidden = $("as-json").checked;
  });
  $("show-plan").addEventListener("click", plan);
  $("copy-curl").addEventListener("click", () => copy(asCurl, "curl"));
  $("copy-python").addEventListener("click", () => copy(asPython, "Python"));
  $("compose").addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSubmitting) return;
    isSubmitting = true;
    try {
      const job = await json("v1/jobs", { method: "POST", body: jobText() });
      clearProblem();
      onSubmitted(job);
    } catch (problem) {
      stopPlanning();
      fill($("plan"));
      showProblem(problem)?.focus();
    } finally {
      isSubmitting = false;
    }
  });
}
