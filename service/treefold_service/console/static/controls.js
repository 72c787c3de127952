// The form's controls. Each has a `key`, by which it gets the keyboard back when the form is drawn again.

import { el } from "./dom.js";
import { put } from "./draft.js";
import { offerNames } from "./suggestions.js";
import { TEXT, VALUE } from "./spelling.js";

const PLAIN = { spellcheck: "false", autocapitalize: "off", autocorrect: "off" };

/** A field of an object, to read and to write. */
export const place = (object, name) => ({ value: object[name], set: (value) => put(object, name, value) });

/** `field` is the part of the job whose problems stand here. With `names`, it takes an expression. */
export function textField(label, { key, field, value, set, spelling = TEXT, placeholder, names }) {
  const oninput = () => set(spelling.read(control.value));
  const control = el(names ? "textarea" : "input", { ...PLAIN, "data-key": key, rows: names && 1, placeholder, oninput });
  control.value = spelling.show(value);
  return el("div", { class: "field", "data-field": field }, el("label", {}, label, control), names && offerNames(control, names));
}

/** `choices` maps each value, as typed, to its words. */
export function choiceField(label, { key, field, value, set, choices }) {
  const typed = VALUE.show(value);
  const options = Object.entries({ ...choices, [typed]: choices[typed] ?? typed })
    .map(([each, words]) => el("option", { value: each, selected: each === typed }, words));
  const onchange = ({ target }) => set(VALUE.read(target.value));
  return el("div", { class: "field", "data-field": field }, el("label", {}, label, el("select", { "data-key": key, onchange }, options)));
}

export function chip(label, { key, checked, title, toggle }) {
  const input = el("input", { type: "checkbox", "data-key": key, checked, oninput: () => toggle(input.checked) });
  return el("label", { title }, input, el("span", {}, label));
}

/** `choices` maps each value to its words. */
export function segments(label, { key, choices, chosen, choose }) {
  const segment = ([value, words]) => el("label", {},
    el("input", { type: "radio", name: key, "data-key": `${key}.${value}`, checked: value === chosen, oninput: () => choose(value) }),
    el("span", {}, words));
  return el("div", { class: "segments", role: "radiogroup", "aria-label": label }, [...choices].map(segment));
}

export const linkButton = (words, key, onclick, attributes = {}) =>
  el("button", { class: "link", "data-key": key, onclick, ...attributes }, words);

/** `memory` keeps whether it is open. */
export function disclosure(summary, { key, memory, startsOpen }, ...children) {
  memory.isOpen ??= startsOpen;
  const ontoggle = ({ target }) => { memory.isOpen = target.open; };
  return el("details", { open: memory.isOpen, ontoggle }, el("summary", { "data-key": key }, summary), children);
}

/** A field for each value that has no control of its own. */
export const otherFields = (object, isShown, key) => Object.keys(object).filter((name) => !isShown(name))
  .map((name) => textField(name, { key: `${key}.other.${name}`, field: name, spelling: VALUE, ...place(object, name) }));
