// One step: its expression, what it computes, and its rarer options.

import { choiceField, disclosure, linkButton, otherFields, place, textField } from "./controls.js";
import { el } from "./dom.js";
import { hasSteps, pickedName, put, putIn } from "./draft.js";
import { EXTENT_FIELDS, extentFields } from "./form-extent.js";
import { moveFields, moveOf } from "./form-move.js";
import { areOps, opChips, operandCount, parameterFields } from "./form-ops.js";
import { isObject, listed } from "./json-text.js";
import { remarks } from "./plan.js";
import { VALUE, quoted, selection } from "./spelling.js";
import { selectionsOf } from "./step-selections.js";
import { LABELS } from "./wording.js";

const MISSING = { "": "By default", true: "Skip them", false: "Give NaN" };
const always = () => true;
const onlyUnits = (attrs) => isObject(attrs) && Object.keys(attrs).every((name) => name === "units");
const FIELDS = {
  ...EXTENT_FIELDS, op: areOps, sel: isObject, isel: isObject, attrs: onlyUnits,
  of: always, where: always, weights: always, skipna: always, min_count: always,
};

export function stepView(form, step, position) {
  const { fields, spare } = step;
  const key = `step${position}`;
  const isNamed = hasSteps(form.draft);
  const section = (...children) => el("section", { class: isNamed ? "step named" : "step", "aria-label": isNamed && `Step ${position + 1}` },
    isNamed && heading(form, step, key), children);
  if (moveOf(form.draft, step)) return section(moveFields(form, step, key));
  const fits = (name) => Object.hasOwn(FIELDS, name) && (fields[name] == null || FIELDS[name](fields[name]));
  const field = (name) => ({ key: `${key}.${name}`, field: name, ...place(fields, name) });
  const others = otherFields(fields, fits, key);
  const reduces = !isNamed || fields.op !== undefined || Object.keys(EXTENT_FIELDS).some((name) => name in fields);
  const units = { key: `${key}.units`, field: "attrs", value: fields.attrs?.units, set: (text) => putIn(fields, "attrs", "units", text) };
  const startsOpen = others.length > 0 || ["sel", "isel", "skipna", "min_count"].some((name) => name in fields);

  return section(
    operands(form, step, key),
    fits("op") && [opChips(form, step, key), el("div", { class: "pair" }, parameterFields(form, step, key, false))],
    reduces && extentFields(form, step, key),
    (reduces || fields.where || fields.weights) && el("div", { class: "pair" },
      textField(LABELS.where, { ...field("where"), placeholder: "everywhere", names: () => form.names(step) }),
      textField(LABELS.weights, { ...field("weights"), placeholder: "equal", names: () => form.names(step, "weights") })),
    disclosure(isNamed ? "This step's selection, units and more" : "Missing values and more", { key: `${key}.more`, memory: spare, startsOpen },
      isNamed && selectionFields(form, step, key),
      el("div", { class: "pair" },
        isNamed && fits("attrs") && textField("Call its units", { ...units, placeholder: "Converts nothing" }),
        choiceField(LABELS.skipna, { ...field("skipna"), choices: MISSING }),
        textField(LABELS.min_count, { ...field("min_count"), spelling: VALUE, placeholder: "any" }),
        fits("op") && parameterFields(form, step, key, true)),
      others));
}

function heading(form, step, key) {
  const rename = (name) => { step.name = String(name ?? ""); };
  return el("div", { class: "step-head" },
    textField("Step", { key: `${key}.name`, field: "name", value: step.name || undefined, set: rename }),
    form.draft.steps.length > 1 && linkButton("Remove", `${key}.remove`, () => form.removeStep(step)));
}

function operands(form, step, key) {
  const { fields } = step;
  const typed = listed(fields.of);
  const count = Math.max(typed.length, operandCount(form, fields));
  const variable = hasSteps(form.draft) ? undefined : pickedName(form.draft);
  const example = hasSteps(form.draft) ? "An expression of variables and steps" : "The ticked variables, or an expression";
  const operand = (position) => {
    const set = (expression) => {
      typed[position] = expression;
      // The first of two operands may be the ticked variable.
      const given = [typed[0] ?? (typed[1] && variable && quoted(variable)), ...typed.slice(1)].filter((each) => each);
      put(fields, "of", given.length > 1 ? given : given[0]);
    };
    const look = { placeholder: position ? "The next operand" : example, names: () => form.names(step) };
    const paths = position ? `of.${position}` : "of of.0";
    return textField(position ? "And" : LABELS.of, { key: `${key}.of.${position}`, field: paths, value: typed[position], set, ...look });
  };
  return Array.from({ length: count }, (_, position) => operand(position));
}

/** A field for each dimension, of a step or else of the job: by label where it has labels, or else by position. */
export function selectionFields(form, step, key) {
  const { source } = form;
  const [owner, sizes] = step ? [step.fields, form.sizes(step)] : [form.draft.job, form.sourceSizes];
  const row = ([by, name]) => {
    const coordinate = source.variables.get(name);
    const isText = by === "sel" && (coordinate ? source.isTime(name) || coordinate.dtype === "str" : /time/.test(name));
    const ends = by === "sel" ? coordinate?.ends : [0, sizes.get(name) ?? 10];
    return textField(by === "sel" ? name : `${name}, by position, without the end`, {
      key: `${key}.${by}.${name}`, field: `${by}.${name}`, spelling: selection(isText), placeholder: ends?.join(" to "),
      value: owner[by]?.[name], set: (value) => putIn(owner, by, name, value),
    });
  };
  const given = Map.groupBy(selectionsOf(owner), ([, name]) => source.dimOf(name));
  const offered = (dim) => (source.labelsOf(dim) || sizes.get(dim) === undefined ? ["sel", source.labelsOf(dim) ?? dim] : ["isel", dim]);
  const rows = [...new Set([...sizes.keys(), ...given.keys()])].flatMap((dim) => given.get(dim) ?? [offered(dim)]);
  return el("fieldset", { "data-field": "sel isel", "aria-label": LABELS.sel },
    el("p", { class: "hint" }, "Select a range (a to b, from a, to b), one label, or a list."),
    el("div", { class: "pair wide" }, rows.map(row)),
    remarks([], form.selectionNotes(step)));
}
