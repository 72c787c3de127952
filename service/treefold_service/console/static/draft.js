// A job as the form holds it. The form edits the job's own values in place, so what it does not show is kept.
//
//   job     the fields that belong to no step
//   pick    the source's ticked variables, which count while there is no expression
//   chosen  the variables that the user asked for, whether or not this source has them
//   steps   each a name, its fields, and `spare`: what was typed in parts that are switched off

import { Problem } from "./api.js";
import { isObject, listed, oneLine, parseExactly } from "./json-text.js";
import { quoted } from "./spelling.js";
import { handedDown, selectionsOf } from "./step-selections.js";

const STEP_FIELDS = ["of", "op", "axis", "groupby", "window", "scan", "where", "weights", "skipna", "min_count", "keepdims"];
const PICK_FIELDS = ["variable", "variables", "name"];
const ARRAY_FIELDS = ["where", "weights"];
const COSINE = /^cos\(radians\((\w+)\)\)$/;

export const newStep = (name, fields) => ({ name, fields, spare: {} });
export const hasSteps = ({ steps }) => steps.length > 1 || Boolean(steps[0].name);
export const hasExpression = (draft) => hasSteps(draft) || draft.steps[0].fields.of !== undefined;

/** The entries with these keys, and the others. */
export function split(object, keys) {
  const entries = Object.entries(object).filter(([, value]) => value != null);
  const part = (isIn) => Object.fromEntries(entries.filter(([key]) => keys.includes(key) === isIn));
  return [part(true), part(false)];
}

const isNamed = (source) => isObject(source) && ("uri" in source || "job" in source);

function areSteps(steps) {
  const entries = isObject(steps) ? Object.entries(steps) : [];
  return entries.length > 0 && entries.every(([name, step]) => name && (typeof step === "string" || isObject(step)));
}

export function draftOf(request) {
  if (!isObject(request)) throw new Problem({ detail: "A job is one JSON object." });
  if (areSteps(request.steps)) {
    const { steps, ...job } = request;
    const named = Object.entries(steps).map(([name, step]) => newStep(name, isObject(step) ? step : { of: step }));
    // Selections that were written one within the other keep that meaning.
    const keysOf = (fields) => selectionsOf(fields).map(([, key]) => key);
    const keepsSelections = named.some(({ fields }) => keysOf(fields).some((key) => keysOf(job).includes(key)));
    return { job, pick: {}, steps: named, keepsSelections };
  }
  const [fields, job] = split(request, STEP_FIELDS);
  const draft = { job, pick: {}, steps: [newStep("", fields)] };
  if (hasExpression(draft)) return draft;
  takePick(draft);
  for (const key of ARRAY_FIELDS) put(fields, key, asExpression(fields[key]));
  return draft;
}

/** Move the variables that the source names to the chips. */
export function takePick(draft) {
  const [pick, source] = split(isNamed(draft.job.source) ? draft.job.source : {}, PICK_FIELDS);
  if (Object.keys(pick).length === 0) return;
  Object.assign(draft, { pick, chosen: pick.variables === "*" ? undefined : listed(Object.values(pick)[0]) });
  draft.job.source = source;
}

/** In a job without `of`, text in `where` or `weights` is a path. In the form it is always an expression. */
function asExpression(value) {
  if (typeof value === "string") return { uri: value };
  const text = typeof value?.coslat === "string" ? `cos(radians(${value.coslat}))` : value?.of;
  return typeof text === "string" && oneLine(asPlain(text)) === oneLine(value) ? text : value;
}

const asPlain = (text) => (COSINE.test(text) ? { coslat: COSINE.exec(text)[1] } : { of: text });

export function jobOf(draft, described) {
  const { source, ...rest } = draft.job;
  if (hasSteps(draft)) {
    const steps = draft.steps.map(({ name, fields }) => ({ name, fields: { ...fields } }));
    for (const { by, key, value, heirs } of handedDown(draft, described)) {
      putIn(rest, by, key, undefined);
      for (const heir of heirs) putIn(steps[draft.steps.indexOf(heir)].fields, by, key, value);
    }
    return { source, steps: stepsOf(steps), ...rest };
  }
  const fields = { ...draft.steps[0].fields };
  if (hasExpression(draft)) return { source, of: fields.of, ...fields, ...rest };
  if (typeof fields.where === "string") fields.where = { of: fields.where };
  if (typeof fields.weights === "string") fields.weights = asPlain(fields.weights);
  return { source: withPick(source, draft.pick), ...fields, ...rest };
}

function stepsOf(steps) {
  for (const [place, { name }] of steps.entries()) {
    const isRepeated = steps.findIndex((other) => other.name === name) < place;
    const detail = name ? `Two steps are named '${name}'. Rename one.` : "A step needs a name.";
    if (!name || isRepeated) throw new Problem({ detail, field: `steps.${name}.name` });
  }
  const isBare = (fields) => typeof fields.of === "string" && Object.keys(fields).length === 1;
  return Object.fromEntries(steps.map(({ name, fields }) => [name, isBare(fields) ? fields.of : fields]));
}

function withPick(source, pick) {
  if (Object.keys(pick).length === 0) return source;
  if (typeof source === "string") return { uri: source, ...pick };
  return isNamed(source) ? { ...source, ...pick } : source;
}

export const pickedName = ({ pick }) => pick.variable ?? pick.name;

/** Set a field, or remove it when it is left empty. */
export function put(object, key, value) {
  const isEmpty = value === undefined || (isObject(value) && Object.keys(value).length === 0);
  if (isEmpty) delete object[key];
  else object[key] = value;
}

/** Set one entry of a field that is a map. */
export function putIn(object, key, inner, value) {
  const map = { ...object[key] };
  put(map, inner, value);
  put(object, key, map);
}

export function freeName(wanted, taken) {
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) name = `${wanted}${number}`;
  return name;
}

function add(draft, fields, namesInUse) {
  const taken = [...namesInUse, ...draft.steps.map(({ name }) => name)];
  draft.steps.push(newStep(freeName(`step${draft.steps.length + 1}`, taken), fields));
}

/** A job of one step becomes the first of several: one for each of its `variables`. */
export function toSteps(draft, variables, namesInUse) {
  if (hasSteps(draft)) return;
  const { fields, spare } = draft.steps.pop();
  const operands = fields.of === undefined && variables.length ? variables.map(quoted) : [undefined];
  for (const of of operands) add(draft, parseExactly(oneLine({ of, ...fields })), namesInUse);
  draft.steps[0].spare = { ...spare, keys: undefined };
}

export function addStep(draft, variables, namesInUse) {
  toSteps(draft, variables, namesInUse);
  add(draft, {}, namesInUse);
}
