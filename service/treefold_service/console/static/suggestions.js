// Names offered while an expression is typed.

import { el, fill } from "./dom.js";

const MOST_SHOWN = 8;
let lists = 0;

/** Type over a part of a field, so that the browser can undo it. */
export function typeInto(control, text, start = control.selectionStart) {
  control.focus();
  control.setSelectionRange(start, control.selectionEnd);
  document.execCommand("insertText", false, text);
}

/** Makes `control` a combobox, and returns its list. `names()` gives pairs of a name and a word about it. */
export function offerNames(control, names) {
  const list = el("ul", { id: `names-${++lists}`, class: "suggestions", role: "listbox", "aria-label": "Names", hidden: true });
  let offered = [];
  let active = -1;
  const word = () => control.value.slice(0, control.selectionStart).match(/`?[\w.]*$/)[0];

  function show(next, nextActive = -1) {
    offered = next;
    active = nextActive;
    const row = ([name, about], k) => el("li",
      { id: `${list.id}-${k}`, role: "option", "aria-selected": String(k === active), onmousedown: (event) => accept(event, name) },
      el("code", {}, name), el("small", {}, about));
    fill(list, offered.map(row));
    list.hidden = offered.length === 0;
    control.ariaExpanded = String(!list.hidden);
    control.setAttribute("aria-activedescendant", active < 0 ? "" : `${list.id}-${active}`);
  }

  function matching() {
    const bare = (name) => name.replaceAll("`", "").toLowerCase();
    const typed = word();
    const found = names().filter(([name]) => bare(name).startsWith(bare(typed)));
    return found.length === 1 && found[0][0] === typed ? [] : found.slice(0, MOST_SHOWN);
  }

  function accept(event, name) {
    event.preventDefault();
    typeInto(control, name, control.selectionStart - word().length);
    show([]);
  }

  function press(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isPlain = !(event.shiftKey || event.ctrlKey || event.metaKey);
    if (!isPlain) return;
    if (move && (offered.length || (move > 0 && control.selectionEnd === control.value.length))) {
      event.preventDefault();
      const choices = offered.length ? offered : matching();
      show(choices, (Math.max(active, -move) + move + choices.length) % choices.length);
    } else if (["Enter", "Tab"].includes(event.key) && offered[active]) {
      accept(event, offered[active][0]);
    } else if (["Enter", "Escape"].includes(event.key)) {
      event.preventDefault();
      show([]);
    }
  }

  Object.assign(control, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false" });
  control.setAttribute("aria-controls", list.id);
  control.addEventListener("input", () => show(/^[\d.]*$/.test(word()) ? [] : matching()));
  control.addEventListener("click", () => show(control.value ? [] : matching()));
  control.addEventListener("keydown", press);
  control.addEventListener("blur", () => show([]));
  return list;
}
