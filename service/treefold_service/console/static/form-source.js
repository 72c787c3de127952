// The form's first part: the files, how they are joined, their variables, and the units to read those in.

import { choose, standInNote } from "./choosing.js";
import { chip, choiceField, textField } from "./controls.js";
import { el } from "./dom.js";
import { hasExpression, hasSteps, put } from "./draft.js";
import { expressionsOf, namesIn } from "./expressions.js";
import { counted } from "./format.js";
import { isObject } from "./json-text.js";
import { locationOf, optionsOf, readsFiles, setLocation, setOption } from "./location.js";
import { picked } from "./source.js";
import { SOURCE, VALUE } from "./spelling.js";
import { LABELS } from "./wording.js";

const JOIN_OPTIONS = ["concat", "labels", "overlap"];
const OVERLAPS = { "": "Refuse them", first: "The first counts", last: "The last counts" };

function option(draft, name) {
  const set = (value) => setOption(draft, name, value);
  return { key: name, field: `source.${name}`, value: optionsOf(draft)[name], set, spelling: VALUE };
}

function filesNote({ draft, source }) {
  const files = source.files > 1 && counted(source.files, "file");
  const joined = source.concat && `joined along ${source.concat} (${source.sizes().get(source.concat)})`;
  const aside = new Set(Object.values(draft.optionsAside ?? {}).flatMap(Object.keys).map((name) => `“${LABELS[name] ?? name}”`));
  const isList = Array.isArray(draft.job.source?.uri);
  return [
    isList && "The sizes shown are those of the list's first entry.",
    !isList && (source.problem ? `${files || "1 file"}. The sizes shown are the first file's.` : files && `${files}, ${joined}.`),
    aside.size > 0 && Object.keys(optionsOf(draft)).every((name) => name === "units")
      && `What was typed in ${[...aside].join(" and ")} for other files comes back with them.`,
  ].filter(Boolean).join(" ");
}

function variableChips(form) {
  const { draft, source } = form;
  const ticked = picked(source, draft.pick);
  const names = [...new Set([...(source.named ? source.data : []), ...ticked])];
  const variableChip = (name) => {
    const toggle = (isOn) => {
      const others = ticked.filter((other) => other !== name && (!source.named || source.variables.has(other)));
      choose(draft, { ...source, named: true }, isOn ? [...others, name] : others);
      form.redraw();
    };
    return chip(name, { key: `variable.${name}`, checked: ticked.includes(name), toggle });
  };
  return names.length > 0 && el("fieldset", { id: "picks", "data-field": "source.variable source.variables source.name" },
    el("legend", {}, LABELS.variables, el("span", {}, " (the expression below is used instead)")),
    el("div", { class: "chips" }, names.map(variableChip)),
    el("p", { class: "hint" }, hasExpression(draft) ? null : standInNote(draft, source)));
}

/** The variables in use that have units, and any other that is converted. */
export function convertible({ draft, source }) {
  const { units = {} } = optionsOf(draft);
  if (!readsFiles(draft) || !isObject(units)) return [];
  const used = [...(hasExpression(draft) ? [] : picked(source, draft.pick)), ...namesIn(draft.steps.flatMap(({ fields }) => expressionsOf(fields)))];
  return [...new Set([...source.data.filter((name) => used.includes(name) && source.unitsOf(name)), ...Object.keys(units)])];
}

function unitFields(form) {
  const { draft, source } = form;
  const field = (name) => {
    const set = (text) => {
      const units = { ...optionsOf(draft).units };
      put(units, name, text);
      setOption(draft, "units", units);
    };
    const look = { key: `units.${name}`, field: `source.units source.units.${name}`, placeholder: `${source.unitsOf(name) ?? "Units"}, as stored` };
    return textField(`Convert ${name} to`, { ...look, value: optionsOf(draft).units?.[name], set });
  };
  return el("div", { class: "pair" }, convertible(form).map(field));
}

export function sourceFields(form) {
  const { draft, source } = form;
  const options = optionsOf(draft);
  const isJoined = readsFiles(draft) && (source.files > 1 || Array.isArray(draft.job.source.uri) || JOIN_OPTIONS.some((name) => name in options));
  const others = Object.keys(options).filter((name) => !JOIN_OPTIONS.includes(name) && !(name === "units" && isObject(options.units)));
  const file = { value: locationOf(draft), set: (location) => setLocation(draft, location), spelling: SOURCE };
  return [
    textField(LABELS.source, { key: "file", field: "source", placeholder: "Pick one under Data, or type a path or a glob", ...file }),
    el("div", { class: "row wide" },
      isJoined && [
        textField(LABELS.concat, { ...option(draft, "concat"), placeholder: source.concat }),
        textField(LABELS.labels, { ...option(draft, "labels"), placeholder: "%Y%m%d" }),
        choiceField(LABELS.overlap, { ...option(draft, "overlap"), choices: OVERLAPS }),
      ],
      others.map((name) => textField(name, option(draft, name)))),
    el("p", { id: "source-note", class: "hint" }, filesNote(form) || null),
    !hasSteps(draft) && variableChips(form),
    unitFields(form),
  ];
}
