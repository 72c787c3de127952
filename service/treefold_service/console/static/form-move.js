// A step that moves an array to another grid or to points. Its controls read and write the step's expression.

import { choiceField, textField } from "./controls.js";
import { el } from "./dom.js";
import { freeName, hasSteps, newStep, putIn, toSteps } from "./draft.js";
import { isObject } from "./json-text.js";
import { SOURCE, quoted } from "./spelling.js";

const NAME = String.raw`(?:\w+|\`[^\`]+\`)(?:\.\w+)?`;
const METHOD = String.raw`(?:, method='(?<method>\w+)')?`;
const DEGREES = /^-?[\d.]+$/;
const KINDS = {
  grid: {
    step: "regridded",
    pattern: new RegExp(String.raw`^(?<array>${NAME})\.regrid\((?<target>-?[\d.]+|\w+)${METHOD}\)$`),
    call: (target) => `regrid(${target}`,
    methods: { "": "Conservative", bilinear: "Bilinear", nearest: "Nearest", mode: "Commonest class" },
    label: "Regrid to",
    placeholder: "Degrees, or a file",
  },
  points: {
    step: "at_points",
    pattern: new RegExp(String.raw`^(?<array>${NAME})\.interp\(lat=(?<target>\w+)\.lat, lon=\k<target>\.lon${METHOD}\)$`),
    call: (target) => `interp(lat=${target}.lat, lon=${target}.lon`,
    methods: { "": "Linear", nearest: "Nearest" },
    label: "At the points in",
    placeholder: "A CSV with lat and lon",
  },
};

const written = ({ kind, array, target, method }) => `${array}.${KINDS[kind].call(target)}${method ? `, method='${method}'` : ""})`;

/** What a step moves, and where to. One that began as an expression stays one while it is typed. */
export function moveOf({ job }, { fields, spare }) {
  const isBare = Object.keys(fields).join() === "of" && typeof fields.of === "string";
  const moves = Object.entries(KINDS).map(([kind, { pattern }]) => ({ kind, ...(isBare && pattern.exec(fields.of)?.groups) }));
  const move = moves.find(({ array }) => array);
  spare.isMove ??= Boolean(move && (DEGREES.test(move.target) || Object.hasOwn(job.inputs ?? {}, move.target)));
  return spare.isMove ? move : undefined;
}

/** Adds a move of the last step. A job that says nothing yet of what to reduce gives way to one of its variables. */
export function addMove(form, kind, variables) {
  const { draft } = form;
  const { fields } = draft.steps[0];
  const wasPlain = !hasSteps(draft);
  const isUntouched = wasPlain && ["of", "axis", "groupby", "window", "scan", "where", "weights"].every((name) => !(name in fields));
  if (isUntouched) draft.steps = [];
  else toSteps(draft, variables, form.takenNames());
  const names = isUntouched ? variables : draft.steps.slice(wasPlain ? 0 : -1).map(({ name }) => name);
  const target = freeName(kind, form.takenNames());
  for (const name of names) {
    const step = newStep(freeName(`${name.replace(/\W/g, "_")}_${KINDS[kind].step}`, form.takenNames()), {});
    step.fields.of = written({ kind, array: quoted(name), target });
    step.spare.isMove = true;
    draft.steps.push(step);
  }
}

/** The dimension that a move to points makes. */
export function movedDims(draft, step) {
  const move = moveOf(draft, step);
  return move?.kind === "points" ? [draft.job.inputs?.[move.target]?.index ?? "row"] : [];
}

export function lackOfMove(draft, step) {
  const move = moveOf(draft, step);
  const isMissing = move && !DEGREES.test(move.target) && !draft.job.inputs?.[move.target];
  return isMissing ? ["of", `Fill in “${KINDS[move.kind].label}”.`] : null;
}

export function moveFields(form, step, key) {
  const { draft } = form;
  const move = moveOf(draft, step);
  const { label, placeholder, methods } = KINDS[move.kind];
  const input = DEGREES.test(move.target) ? freeName(move.kind, form.takenNames()) : move.target;
  const sharers = draft.steps.filter((other) => other === step || moveOf(draft, other)?.target === input);
  const change = (steps, parts) => {
    for (const each of steps) each.fields.of = written({ ...moveOf(draft, each), ...parts });
  };
  const given = draft.job.inputs?.[input];
  let { index, ...rest } = isObject(given) ? given : { uri: given };
  let file = Object.keys(rest).join() === "uri" ? rest.uri : rest;
  const store = () => putIn(draft.job, "inputs", input, file && index ? { ...(isObject(file) ? file : { uri: file }), index } : file);
  const setTarget = (typed) => {
    const degrees = move.kind === "grid" && String(typed).replace(",", ".").replace(/\s*°$/, "");
    file = DEGREES.test(degrees) ? undefined : typed;
    store();
    change(sharers, { target: DEGREES.test(degrees) ? degrees : input });
  };
  const setIndex = (name) => {
    index = name;
    store();
  };
  const arrays = Object.fromEntries(form.arrayNames(step).map(([name]) => [name, name]));
  const target = { value: DEGREES.test(move.target) ? move.target : file, set: setTarget, spelling: SOURCE, placeholder };
  return el("div", { class: "pair" },
    choiceField("Of", { key: `${key}.array`, value: move.array, set: (array) => change([step], { array }), choices: arrays }),
    textField(label, { key: `${key}.target`, field: `of inputs.${input}`, ...target }),
    move.kind === "points" && textField("Column of names", { key: `${key}.index`, value: index, set: setIndex, placeholder: "none" }),
    choiceField("Method", { key: `${key}.method`, value: move.method, set: (method) => change([step], { method }), choices: methods }));
}
