// What a step reduces over: dimensions and groups, windows, blocks, or all that came before.

import { chip, choiceField, linkButton, place, segments, textField } from "./controls.js";
import { el } from "./dom.js";
import { put } from "./draft.js";
import { isObject, listed, oneLine } from "./json-text.js";
import { NUMBERS, VALUE, isNumber } from "./spelling.js";
import { LABELS } from "./wording.js";

const MODES = new Map(Object.entries({ axes: "Dimensions", rolling: LABELS.window, blocks: "Blocks", scan: LABELS.scan }));
const MODE_FIELDS = { axes: ["axis", "groupby"], rolling: ["window"], blocks: ["window"], scan: ["scan", "groupby"] };
const PADDINGS = { trailing: "Ending at each position", same_lower: "Centred", wrap: "Centred, round the circle", "": "Whole windows only" };
const COVERS = { "": "By the part covered", center: "Whole, if their centre is inside", touched: "Whole, if touched" };

const areBlocks = (window) => oneLine(window.stride) === oneLine(window.size) && !window.padding;

/** Whether the controls here can say each of these fields' values. */
export const EXTENT_FIELDS = {
  axis: (axis) => listed(axis).every((dim) => typeof dim === "string" || isNumber(dim)),
  groupby: (keys) => listed(keys).every((key) => typeof key === "string" || isObject(key)),
  scan: () => true,
  window: (window) => isObject(window?.size)
    && Object.keys(window).every((key) => ["size", "padding"].includes(key) || (key === "stride" && areBlocks(window))),
};

export function modeOf({ fields, spare }) {
  if (fields.window) return areBlocks(fields.window) ? "blocks" : "rolling";
  return fields.scan ? "scan" : spare.mode ?? "axes";
}

const fullCount = ({ window }) =>
  (window?.padding && isObject(window.size) ? Object.values(window.size).reduce((a, b) => a * b, 1) : undefined);

/** Make a change to the window. Partial windows stay missing, unless another count was typed. */
function changeWindow(fields, change) {
  const isFull = [undefined, fullCount(fields)].includes(fields.min_count);
  change();
  if (isFull) put(fields, "min_count", fullCount(fields) || undefined);
}

/** What the last mode had is set aside, and comes back with it. */
function switchMode(step, mode, firstDim) {
  const { fields, spare } = step;
  for (const name of MODE_FIELDS[modeOf(step)]) {
    spare[name] = fields[name];
    delete fields[name];
  }
  for (const name of MODE_FIELDS[mode]) put(fields, name, fields[name] ?? spare[name]);
  const { size = {}, stride, padding = "trailing", ...rest } = fields.window ?? {};
  if (mode === "rolling") fields.window = { size, padding, ...rest };
  if (mode === "blocks") fields.window = { size, stride: size, ...rest };
  if (mode === "scan") put(fields, "scan", fields.scan ?? firstDim);
  spare.mode = mode;
}

export function extentFields(form, step, key) {
  const { fields } = step;
  const sizes = form.sizes(step);
  const mode = modeOf(step);
  const isShown = (name) => (fields[name] === undefined ? MODE_FIELDS[mode].includes(name) : EXTENT_FIELDS[name](fields[name]));
  const choose = (chosen) => {
    changeWindow(fields, () => switchMode(step, chosen, [...sizes.keys()][0]));
    form.redraw();
  };
  const dims = Object.fromEntries([...sizes.keys()].map((dim) => [dim, dim]));
  return [
    el("fieldset", {}, el("legend", {}, LABELS.axis), segments(LABELS.axis, { key: `${key}.mode`, choices: MODES, chosen: mode, choose })),
    isShown("axis") && axisChips(fields, sizes, key),
    isShown("scan") && choiceField("Along", { key: `${key}.scan`, field: "scan", choices: dims, ...place(fields, "scan") }),
    isShown("window") && windowFields(fields, sizes, key, mode),
    isShown("groupby") && groupFields(form, step, key),
  ];
}

function axisChips(fields, sizes, key) {
  const dimChip = (dim) => {
    const toggle = (isOn) => {
      const others = listed(fields.axis).filter((other) => other !== dim);
      const axis = isOn ? [...others, dim] : others;
      put(fields, "axis", axis.length ? axis : undefined);
    };
    const label = sizes.get(dim) === undefined ? String(dim) : `${dim} · ${sizes.get(dim)}`;
    return chip(label, { key: `${key}.axis.${dim}`, checked: listed(fields.axis).includes(dim), toggle });
  };
  const isElementwise = Array.isArray(fields.axis) && fields.axis.length === 0;
  return el("fieldset", { "data-field": "axis", "aria-label": "Dimensions to reduce" },
    el("div", { class: "chips" }, [...new Set([...sizes.keys(), ...listed(fields.axis)])].map(dimChip)),
    el("p", { class: "hint" }, isElementwise ? "Over none: each element stands alone." : "With none ticked: all of them, or the grouped ones."));
}

function windowFields(fields, sizes, key, mode) {
  const { window } = fields;
  const change = (object, name, value) => {
    changeWindow(fields, () => put(object, name, value));
    document.querySelector(`[data-key="${key}.min_count"]`).value = VALUE.show(fields.min_count);
  };
  const padding = { value: window.padding, set: (value) => change(window, "padding", value) };
  const sizeField = (dim) => {
    const set = (length) => {
      change(window.size, dim, length);
      if (mode === "blocks") window.stride = window.size;
    };
    return textField(dim, { key: `${key}.size.${dim}`, field: `window.size.${dim}`, value: window.size[dim], set, spelling: VALUE, placeholder: "1" });
  };
  return el("fieldset", { "data-field": "window", "aria-label": "Window sizes" },
    el("div", { class: "row" }, [...new Set([...sizes.keys(), ...Object.keys(window.size)])].map(sizeField)),
    mode === "rolling" && choiceField("Windows", { key: `${key}.padding`, choices: PADDINGS, ...padding }));
}

function groupFields(form, step, key) {
  const { fields, spare } = step;
  spare.keys ??= listed(fields.groupby ?? {}).map((each) => (isObject(each) ? each : { by: each }));
  const { keys } = spare;
  const store = () => {
    const given = keys.filter((each) => Object.keys(each).length);
    const spelled = given.map((each) => (Object.keys(each).length === 1 && typeof each.by === "string" ? each.by : each));
    put(fields, "groupby", spelled.length > 1 ? spelled : spelled[0]);
  };
  const row = (each, position) => {
    const part = (label, name, look) => {
      const set = (value) => {
        put(each, name, name === "shapes" ? value ?? "" : value);
        store();
      };
      const isMain = name === ("shapes" in each ? "shapes" : "by");
      const whole = isMain ? [`groupby.${position}`, ...(keys.slice(0, position).some((other) => Object.keys(other).length) ? [] : ["groupby"])] : [];
      const paths = [`groupby.${position}.${name}`, `groupby.${name}`, ...whole];
      const control = { key: `${key}.key.${position}.${name}`, field: paths.join(" "), value: each[name] === "" ? undefined : each[name], set, ...look };
      return (look.choices ? choiceField : textField)(label, control);
    };
    const others = (...shown) => Object.keys(each).filter((name) => !shown.includes(name)).map((name) => part(name, name, { spelling: VALUE }));
    if ("shapes" in each) {
      return el("div", { class: "pair" },
        part(LABELS.shapes, "shapes", { placeholder: "GeoJSON, .shp or .gpkg" }),
        part("Their names are in", "by", { placeholder: "their numbers" }),
        part(LABELS.cover, "cover", { choices: COVERS }),
        others("shapes", "by", "cover"),
        linkButton("Remove the shapes", `${key}.key.${position}.remove`, () => setKeys(keys.toSpliced(position, 1), `${key}.add-shapes`)));
    }
    return el("div", { class: "key" },
      part(position ? "And by" : LABELS.groupby, "by", { placeholder: "none", names: () => form.names(step, "keys") }),
      part(LABELS.freq, "freq", { placeholder: "YS, MS, 5D" }),
      part("Or bin edges", "bins", { placeholder: "0, 10, 30", spelling: NUMBERS }),
      others("by", "freq", "bins"));
  };
  const setKeys = (next, focusKey) => {
    keys.splice(0, keys.length, ...next);
    store();
    form.redraw(focusKey);
  };
  const add = (each, first) => () => setKeys([...keys, each], `${key}.key.${keys.length}.${first}`);
  return el("div", { class: "keys" }, keys.map(row),
    el("p", { class: "links" },
      linkButton("Add a key", `${key}.add-key`, add({}, "by")),
      !keys.some((each) => "shapes" in each) && linkButton("Group by shapes", `${key}.add-shapes`, add({ shapes: "" }, "shapes"))));
}
