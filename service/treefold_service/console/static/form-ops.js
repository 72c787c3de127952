// A step's ops, and their parameters.

import { chip, linkButton, textField } from "./controls.js";
import { el } from "./dom.js";
import { put } from "./draft.js";
import { isObject, listed } from "./json-text.js";
import { NUMBERS, VALUE } from "./spelling.js";
import { LABELS } from "./wording.js";

const COMMON = ["mean", "std", "min", "max", "sum", "count", "median", "quantile"];
const RARE_PARAMETERS = ["dtype", "ddof", "method"];
const PARAMETERS = {
  q: { label: LABELS.q, placeholder: "0.1, 0.5, 0.9", spelling: NUMBERS },
  bins: { label: LABELS.bins, placeholder: "0, 1, 5, 10", spelling: NUMBERS },
  per: { label: LABELS.per, placeholder: "day, year" },
  fair: { label: "Fair", placeholder: "false" },
};

const nameOf = (op) => op.name ?? op;
export const areOps = (value) => listed(value).every((op) => typeof op === "string" || typeof op?.name === "string");
const described = (form, op) => (op.merge ? undefined : form.ops.find(({ name }) => name === nameOf(op)));
export const operandCount = (form, { op }) => Math.max(1, ...listed(op).map((each) => described(form, each)?.operands ?? 1));

function setOps(fields, ops) {
  put(fields, "op", ops.length > 1 ? ops : ops[0]);
}

export function opChips(form, { fields, spare }, key) {
  const chosen = listed(fields.op).map(nameOf);
  const all = spare.showsAllOps ? form.ops.map(({ name }) => name) : [];
  const names = new Set([...COMMON, ...all, ...chosen, ...Object.keys(spare.ops ?? {})]);
  const toggle = (name) => (isOn) => {
    const ops = listed(fields.op);
    const isIt = (op) => nameOf(op) === name;
    const fresh = name === "quantile" ? { name, q: 0.9 } : name;
    if (!isOn) spare.ops = { ...spare.ops, [name]: ops.filter(isIt) };
    setOps(fields, isOn ? [...ops, ...listed(spare.ops?.[name] ?? fresh)] : ops.filter((op) => !isIt(op)));
    form.redraw();
  };
  const opChip = (name) =>
    chip(name, { key: `${key}.op.${name}`, checked: chosen.includes(name), title: described(form, name)?.summary, toggle: toggle(name) });
  const showAll = () => {
    spare.showsAllOps = !spare.showsAllOps;
    form.redraw();
  };
  return el("fieldset", { "data-field": "op" }, el("legend", {}, LABELS.op),
    el("div", { class: "chips" }, [...names].map(opChip), linkButton(spare.showsAllOps ? "Fewer ops" : "All ops", `${key}.all-ops`, showAll)));
}

/** The fields of the parameters that most jobs need, or else of the rare ones. */
export function parameterFields(form, { fields }, key, areRare) {
  const field = (op, position, name) => {
    const { label = name, ...look } = PARAMETERS[name] ?? {};
    const set = (value) => {
      const ops = listed(fields.op);
      const edited = isObject(ops[position]) ? ops[position] : { name: ops[position] };
      put(edited, name, value);
      ops[position] = Object.keys(edited).length > 1 ? edited : edited.name;
      fields.op = Array.isArray(fields.op) ? ops : ops[0];
    };
    const words = areRare ? `${label} of ${op.as ?? nameOf(op)}` : label;
    const paths = `op.${position}.${name} op.${name}`;
    return textField(words, { key: `${key}.op.${position}.${name}`, field: paths, value: op[name], set, spelling: VALUE, ...look });
  };
  return listed(fields.op).flatMap((op, position) => (described(form, op)?.parameters ?? [])
    .filter((name) => RARE_PARAMETERS.includes(name) === areRare)
    .map((name) => field(op, position, name)));
}
