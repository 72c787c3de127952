// A job as the form holds it. The form edits the job's own values in place, so what it does not show is kept.
//
//   job    the fields that belong to no step
//   pick   the source's chosen variables, which count while there is no expression
//   steps  each a name, its fields, and `spare`: what was typed in parts that are switched off

import { Problem } from "./api.js";
import { isObject } from "./json-text.js";
import { quoted } from "./spelling.js";

const STEP_FIELDS = ["of", "op", "axis", "groupby", "window", "scan", "where", "weights", "skipna", "min_count", "keepdims"];
const PICK_FIELDS = ["variable", "variables", "name"];
const JOIN_FIELDS = ["concat", "labels"];
const ARRAY_FIELDS = ["where", "weights"];

export const newStep = (name, fields) => ({ name, fields, spare: {} });
export const hasSteps = ({ steps }) => steps.length > 1 || Boolean(steps[0].name);
export const hasExpression = (draft) => hasSteps(draft) || draft.steps[0].fields.of !== undefined;

function split(object, keys) {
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
    return { job, pick: {}, steps: named };
  }
  const [fields, job] = split(request, STEP_FIELDS);
  const draft = { job, pick: {}, steps: [newStep("", fields)] };
  if (hasExpression(draft)) return draft;
  if (isNamed(job.source)) [draft.pick, job.source] = split(job.source, PICK_FIELDS);
  // Without an expression these strings are paths. In the form they would be expressions.
  for (const key of ARRAY_FIELDS) if (typeof fields[key] === "string") fields[key] = { uri: fields[key] };
  return draft;
}

export function jobOf(draft) {
  const { source, ...rest } = draft.job;
  if (hasSteps(draft)) return { source, steps: stepsOf(draft), ...rest };
  const fields = { ...draft.steps[0].fields };
  if (hasExpression(draft)) return { source, of: fields.of, ...fields, ...rest };
  const latitude = /^cos\(radians\((\w+)\)\)$/.exec(fields.weights)?.[1];
  if (latitude) fields.weights = { coslat: latitude };
  const variable = pickedName(draft);
  const needsExpression = ARRAY_FIELDS.some((key) => typeof fields[key] === "string");
  if (needsExpression && variable) return { source, of: quoted(variable), ...fields, ...rest };
  return { source: withPick(source, draft.pick), ...fields, ...rest };
}

function stepsOf({ steps }) {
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

/** The source as its field shows it, without the options that have fields of their own. */
export function locationOf({ job: { source } }) {
  const isPath = isObject(source) && typeof source.uri === "string";
  return isPath && Object.keys(source).every((key) => ["uri", ...JOIN_FIELDS].includes(key)) ? source.uri || undefined : source;
}

export function setLocation(draft, location) {
  const [join] = split(isObject(draft.job.source) ? draft.job.source : {}, JOIN_FIELDS);
  const keepsJoin = Object.keys(join).length > 0 && !isObject(location) && !Array.isArray(location);
  put(draft.job, "source", keepsJoin ? { uri: location ?? "", ...join } : location);
}

export function freeName(wanted, taken) {
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) name = `${wanted}${number}`;
  return name;
}

/** A job of one step becomes the first of several. */
export function addStep(draft, namesInUse) {
  const fresh = () => freeName(`step${draft.steps.length + 1}`, [...namesInUse, ...draft.steps.map(({ name }) => name)]);
  const [first] = draft.steps;
  if (!hasSteps(draft)) {
    first.name = freeName("step1", namesInUse);
    if (pickedName(draft)) first.fields = { of: quoted(pickedName(draft)), ...first.fields };
  }
  draft.steps.push(newStep(fresh(), {}));
}
