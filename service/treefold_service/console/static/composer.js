// The job being written: drawn as a form or as JSON, planned as it changes, and run on request.

import { IS_BACK, Problem, json } from "./api.js";
import { fitToSource, subjectsOf, turnTo } from "./choosing.js";
import { BLANK, Desk } from "./desk.js";
import { $, el, fill, keyed, latest, refill, reveal } from "./dom.js";
import { showProblem } from "./field-errors.js";
import { markVariables, showVariables } from "./files.js";
import { Form } from "./form.js";
import { oneLine } from "./json-text.js";
import { locationOf, setLocation } from "./location.js";
import { showOutcome } from "./plan.js";
import { copier } from "./snippets.js";
import { Source, addressOf, describe } from "./source.js";
import { STARTERS, subjectOf } from "./starters.js";
import { submit } from "./submit.js";
import { typeInto } from "./suggestions.js";
import { refuseUnfinished } from "./unfinished.js";

const SETTLE_MS = 350;
const desk = new Desk();
const settling = latest();
const copying = copier(() => finishedText(), (problem) => showProblem(problem, true));
let ops = [];
let timer;
let form;
let offered;
let opened = { address: "null", description: desk.source };
let isNewFile = false;

const say = (words) => fill($("draft-note"), words);

function finishedText() {
  if (desk.json === null) refuseUnfinished(desk.draft, ops);
  return desk.text;
}

function draw({ keepsTyping = false } = {}) {
  const { source } = desk;
  const isJson = desk.json !== null;
  $("as-json").checked = isJson;
  $("json-part").hidden = !isJson;
  $("fields").hidden = isJson;
  if (isJson && $("json").value !== desk.json) $("json").value = desk.json;
  form = new Form({ draft: desk.draft, source, ops, redraw, keep });
  offered = form.offer;
  refill($("fields"), form.view(), { keepsTyping });
  reveal($("undo"), desk.earlier.length > 0, $("compose"));
  reveal($("redo"), desk.undone > 0, $("undo"));
  $("starters").hidden = !subjectOf(source, []);
  markVariables(subjectsOf(desk.draft, source));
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
  const isOther = found !== null && found !== desk.source;
  if (isOther || !found || $("variables-part").hidden) showVariables(found ?? new Source(), chooseVariable);
  desk.source = found ?? desk.source;
  const picksAgain = Boolean(found) && isNewFile;
  if (picksAgain) {
    isNewFile = false;
    desk.edit((draft) => fitToSource(draft, found));
    desk.save();
  }
  if (isOther || picksAgain || form.offer !== offered) draw({ keepsTyping: true });
}

async function settle() {
  const isLatest = stopSettling();
  let plan = null;
  let problem = null;
  try {
    const { job } = desk.current;
    await openSource(isLatest);
    const isBegun = desk.json !== null || job.source !== undefined || job.inputs !== undefined;
    if (isBegun && isLatest()) plan = await json("v1/plans", { method: "POST", body: finishedText() });
  } catch (error) {
    problem = error;
  }
  if (isLatest()) showOutcome(plan, problem, false);
  problem?.whenBack?.(() => isLatest() && changed(0));
}

/** JSON that does not parse yet cannot be rewritten. If it awaits a value at the caret, the choice is typed there. */
function choose(change, typed) {
  try {
    desk.edit(change);
  } catch (problem) {
    const awaitsValue = desk.json !== null && /[:[,]\s*$/.test(desk.json.slice(0, $("json").selectionStart));
    return awaitsValue ? typeInto($("json"), JSON.stringify(typed)) : showProblem(problem, true);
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

function chooseVariable(name) {
  say(null);
  choose((draft) => {
    const refusal = turnTo(draft, desk.source, name, keep);
    if (refusal) say(refusal);
  }, name);
  if ($("draft-note").textContent) $("drafts").scrollIntoView({ block: "nearest" });
}

/** Put another job in the draft's place. `chosen` are the variables that it is about. */
export function load(job, words, { chosen, picksVariable = false } = {}) {
  keep(words);
  desk.replace(job, chosen);
  isNewFile = picksVariable;
  draw();
  changed(0);
  $("compose").focus({ preventScroll: true });
  $("compose").scrollIntoView({ block: "start" });
}

function startFrom(name) {
  const draft = desk.lastReadable;
  const subject = subjectOf(desk.source, subjectsOf(draft, desk.source));
  const { source, sel, isel, refreshable } = draft.job;
  const { write, about } = STARTERS[name];
  load({ source, ...write(subject), sel, isel, refreshable }, `${about}.`, { chosen: [subject.chosen] });
}

function clear() {
  const draft = desk.lastReadable;
  load({ source: locationOf(draft), ...BLANK }, "The form was cleared.", { chosen: draft.chosen, picksVariable: true });
}

function travel(move) {
  move();
  isNewFile = false;
  say(null);
  redraw();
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
    await openSource(() => true);
    const job = await submit("v1/jobs", finishedText());
    onSubmitted(job.id);
  } catch (problem) {
    const isLatest = stopSettling();
    showOutcome(null, problem, true);
    problem.whenBack?.(() => isLatest() && showOutcome(null, new Problem({ detail: IS_BACK }), false));
  }
}

export function startComposer(knownOps, onSubmitted) {
  ops = knownOps;
  desk.restore();
  const starter = ([name, { about }]) => el("button", { title: about, onclick: () => startFrom(name) }, name);
  fill($("starters"), "Start from", Object.entries(STARTERS).map(starter));
  fill($("compose-copy"), copying.view);
  $("fields").addEventListener("input", ({ target }) => {
    isNewFile ||= target.dataset.key === "file";
    changed();
  });
  $("fields").addEventListener("change", ({ target }) => target.matches("select") && changed());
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
  $("clear").addEventListener("click", clear);
  $("undo").addEventListener("click", () => travel(() => desk.undo()));
  $("redo").addEventListener("click", () => travel(() => desk.redo()));
  $("run").addEventListener("click", () => run(onSubmitted));
  draw();
  changed(0);
}
