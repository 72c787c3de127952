// The job being written: drawn as a form or as JSON, planned as it changes, and run on request.

import { json } from "./api.js";
import { BLANK, Desk } from "./desk.js";
import { $, el, fill, keyed, latest, refill, reveal } from "./dom.js";
import { hasExpression, setLocation } from "./draft.js";
import { showProblem } from "./field-errors.js";
import { markVariables, showVariables } from "./files.js";
import { Form } from "./form.js";
import { oneLine } from "./json-text.js";
import { showOutcome } from "./plan.js";
import { copier } from "./snippets.js";
import { Source, addressOf, describe, pickOf, picked } from "./source.js";
import { quoted } from "./spelling.js";
import { STARTERS, subjectOf } from "./starters.js";
import { submit } from "./submit.js";
import { aimAtExpression, typeInto, typeName } from "./suggestions.js";

const SETTLE_MS = 350;
const desk = new Desk();
const settling = latest();
const copying = copier(() => desk.text, (problem) => showProblem(problem, true));
let ops = [];
let timer;
let form;
let offered;
/** The last source that could be opened. A mistyped path leaves it, and so the form, as it was. */
let source = new Source();
let opened = { address: "null", description: source };
let isNewFile = false;
let lastExpression = "";

const say = (words) => fill($("draft-note"), words);

function draw({ keepsTyping = false } = {}) {
  const isJson = desk.json !== null;
  $("as-json").checked = isJson;
  $("json-part").hidden = !isJson;
  $("fields").hidden = isJson;
  if (isJson && $("json").value !== desk.json) $("json").value = desk.json;
  form = new Form({ draft: desk.draft, source, ops, redraw, keep });
  offered = form.offer;
  refill($("fields"), form.view(), { keepsTyping });
  reveal($("undo"), desk.earlier.length > 0, $("compose"));
  $("starters").hidden = !subjectOf(source, []);
  markVariables(picked(source, desk.draft.pick));
}

function redraw(focusKey) {
  draw();
  if (focusKey) keyed($("fields"), focusKey).focus();
  changed();
}

function keep(words) {
  say(desk.keep() ? words : null);
}

function stopSettling() {
  clearTimeout(timer);
  return settling();
}

function changed(delay = SETTLE_MS) {
  stopSettling();
  if (!desk.save()) say("This draft is too large for the browser to keep over a reload.");
  copying.clear();
  $("plan").ariaBusy = "true";
  timer = setTimeout(settle, delay);
}

/** Bring the form up to date with the source that the job names. */
async function openSource(isLatest) {
  const address = addressOf(desk.current.job.source);
  if (oneLine(address) !== opened.address) opened = { address: oneLine(address), description: describe(address) };
  let found = null;
  try {
    found = await opened.description;
  } catch {
    opened.address = null; // The plan says what is wrong, and the next change tries again.
  }
  if (!isLatest()) return;
  const isOther = found !== null && found !== source;
  if (isOther || !found || $("variables-part").hidden) showVariables(found ?? new Source(), chooseVariable);
  source = found ?? source;
  const picksAgain = Boolean(found) && isNewFile;
  if (picksAgain) {
    isNewFile = false;
    desk.edit(keepPickValid);
    desk.save();
  }
  if (isOther || picksAgain || form.offer !== offered) draw({ keepsTyping: true });
}

function keepPickValid(draft) {
  if (draft.pick.variables === "*" && source.named && !source.isResult) return;
  const still = picked(source, draft.pick).filter((name) => source.data.includes(name));
  draft.pick = pickOf(source, still.length ? still : source.data.slice(0, 1));
}

async function settle() {
  const isLatest = stopSettling();
  let plan = null;
  let problem = null;
  try {
    const { job } = desk.current;
    await openSource(isLatest);
    const isBegun = desk.json !== null || job.source !== undefined || job.inputs !== undefined;
    if (isBegun && isLatest()) plan = await json("v1/plans", { method: "POST", body: desk.text });
  } catch (error) {
    problem = error;
  }
  if (isLatest()) showOutcome(plan, problem, false);
}

/** JSON that does not parse yet cannot be rewritten, so the choice is typed into it. */
function choose(change, typed) {
  try {
    desk.edit(change);
  } catch {
    return typeInto($("json"), JSON.stringify(typed));
  }
  draw();
  changed(0);
}

export function chooseFile(uri) {
  choose((draft) => {
    setLocation(draft, uri);
    isNewFile = true;
  }, uri);
}

/** It becomes the job's variable or, once there are expressions, a name in the one last used. */
function chooseVariable(name) {
  const isJson = desk.json !== null;
  if (!hasExpression(desk.lastReadable)) {
    choose((draft) => { draft.pick = pickOf(source, [name]); }, name);
    return;
  }
  const field = keyed($("fields"), lastExpression) ?? keyed($("fields"), "step0.of.0");
  if (isJson && $("json").selectionStart === $("json").value.length) aimAtExpression($("json"));
  typeName(isJson ? $("json") : field, quoted(name), source.data.map(quoted));
}

/** Put another job in the draft's place. */
export function load(job, words, { picksVariable = false } = {}) {
  keep(words);
  desk.replace(job);
  isNewFile = picksVariable;
  draw();
  changed(0);
  $("compose").focus({ preventScroll: true });
  $("compose").scrollIntoView({ block: "start" });
}

function startFrom(name) {
  const draft = desk.lastReadable;
  const named = draft.steps.flatMap(({ fields }) => source.data.filter((each) => String(fields.of).split(/[^\w]+/).includes(each)));
  const subject = subjectOf(source, [...named, ...picked(source, draft.pick)]);
  const { source: location, sel, isel, refreshable } = draft.job;
  load({ source: location, ...STARTERS[name].write(subject), sel, isel, refreshable }, `${STARTERS[name].about}.`);
}

function switchView() {
  try {
    desk.showAsJson($("as-json").checked);
    redraw();
  } catch (problem) {
    $("as-json").checked = desk.json !== null;
    showProblem(problem, true);
  }
}

async function run(onSubmitted) {
  try {
    if (isNewFile) await openSource(() => true);
    const job = await submit("v1/jobs", desk.text);
    onSubmitted(job.id);
  } catch (problem) {
    stopSettling();
    showOutcome(null, problem, true);
  }
}

export function startComposer(knownOps, onSubmitted) {
  ops = knownOps;
  const starter = ([name, { about }]) => el("button", { title: about, onclick: () => startFrom(name) }, name);
  fill($("starters"), "Start from", Object.entries(STARTERS).map(starter));
  fill($("compose-copy"), copying.view);
  $("fields").addEventListener("input", ({ target }) => {
    isNewFile ||= target.dataset.key === "file";
    changed();
  });
  $("fields").addEventListener("focusin", ({ target }) => {
    if (target.role === "combobox") lastExpression = target.dataset.key;
  });
  $("json").addEventListener("input", () => {
    desk.json = $("json").value;
    changed();
  });
  $("compose").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.repeat) return;
    if (event.ctrlKey || event.metaKey) run(onSubmitted);
    else if (event.target.dataset.key === "file") changed(0);
  });
  $("as-json").addEventListener("change", switchView);
  $("clear").addEventListener("click", () => load({ source: desk.lastReadable.job.source, ...BLANK }, "The form was cleared.", { picksVariable: true }));
  $("undo").addEventListener("click", () => {
    desk.undo();
    say(null);
    redraw();
  });
  $("run").addEventListener("click", () => run(onSubmitted));
  draw();
  changed(0);
}
