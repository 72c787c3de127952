// The form's fields: what they offer for a file, and the job that they spell.

import { $, chip, el, fill, option } from "./dom.js";
import { dataVariables, markVariable } from "./files.js";

const COMMON_OPS = ["mean", "std", "min", "max", "sum", "count", "median", "quantile", "var"];
const DATE_PARTS = ["month", "season", "year", "dayofyear"];
let variables = {};
let parameters = {};

const ticked = (id) => [...$(id).querySelectorAll(":checked")].map((input) => input.value);
const text = (id) => $(id).value.trim();
const shape = () => $("compose").elements.shape.value;
const isTime = (name) => / since /.test(variables[name].attrs.units) || /^datetime/.test(variables[name].dtype);
const takes = (op, parameter) => parameters[op].includes(parameter);

/** What does not read as a number is sent as typed, and the service says what is wrong with it. */
const number = (typed) => (/^[-+]?(?!0\d)(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/i.test(typed) ? Number(typed) : typed);
const numbers = (typed) => typed.split(/[\s,]+/).filter(Boolean).map(number);
const orNothing = (entries) => (entries.length ? Object.fromEntries(entries) : undefined);

export function offerOps(ops) {
  const place = ({ name }) => (COMMON_OPS.includes(name) ? COMMON_OPS.indexOf(name) : COMMON_OPS.length);
  const single = ops.filter((op) => op.operands === 1).sort((a, b) => place(a) - place(b));
  parameters = Object.fromEntries(single.map((op) => [op.name, op.parameters]));
  fill($("ops"), single.map(({ name, summary }) => chip(name, { value: name, title: summary, checked: name === "mean" })));
}

export function describeSource(description) {
  variables = description.variables;
  fill($("variable"), dataVariables(description).map(({ name, value }) => option(value, name)));
  describeVariable();
}

export function describeVariable() {
  const variable = variables[$("variable").selectedOptions[0]?.textContent] ?? { shape: [] };
  const axes = variable.shape.map((size, axis) => ({ size, axis, name: variable.dims?.[axis] ?? String(axis) }));
  const label = ({ name }) => (variable.dims ? name : `axis ${name}`);
  const coordinates = (variable.coords ?? []).filter((name) => Object.hasOwn(variables, name));
  const isLatitude = (name) => /^lat|_lat$/i.test(name) || /^degrees?_?n/i.test(variables[name].attrs?.units);
  markVariable($("variable").value);

  fill($("axes"), axes.map((axis) =>
    chip(`${label(axis)} · ${axis.size}`, { value: axis.name, "data-axis": variable.dims ? null : axis.axis })));
  fill($("sizes"), axes.map((axis) =>
    el("label", {}, label(axis), el("input", { "data-dim": axis.name, placeholder: "1", inputmode: "numeric" }))));
  fill($("ranges"), axes.map((axis) => rangeRow(axis, label(axis), coordinates.includes(axis.name))));
  fill($("groupings"), coordinates.flatMap((name) =>
    [...(isTime(name) ? DATE_PARTS.map((part) => `${name}.${part}`) : []), name].map((value) => option(value))));
  fill($("weights"), option("", "Equal"), coordinates.filter(isLatitude).map((name) => option(name, `cos(${name})`)));
  $("groupby").value = "";
}

function rangeRow({ name, size }, label, hasLabels) {
  const end = (words, placeholder) => el("input", { "aria-label": `${label} ${words}`, placeholder });
  return el("div", { class: "range", "data-dim": name, "data-by": hasLabels ? "sel" : "isel" }, label,
    end("from", hasLabels ? "from" : "position 0"), end("to", hasLabels ? "to" : `before ${size}`));
}

export function revealFields() {
  const ops = ticked("ops");
  $("q-part").hidden = !ops.some((op) => takes(op, "q"));
  $("ddof-part").hidden = !ops.some((op) => takes(op, "ddof"));
  $("axes-part").hidden = shape() !== "axes";
  $("window-part").hidden = shape() === "axes";
  $("grouping-part").hidden = !text("groupby") || text("groupby").includes(".");
}

export function readForm() {
  return {
    source: { uri: $("uri").value, variable: $("variable").value || undefined },
    op: ticked("ops").map(readOp),
    ...(shape() === "axes" ? readAxes() : { window: readWindow() }),
    sel: readRanges("sel"),
    isel: readRanges("isel"),
    skipna: text("skipna") ? text("skipna") === "true" : undefined,
    min_count: text("min-count") ? number(text("min-count")) : undefined,
  };
}

function readOp(name) {
  const op = { name };
  const q = numbers(text("q"));
  if (takes(name, "q")) op.q = q.length === 1 ? q[0] : q;
  if (takes(name, "ddof") && text("ddof")) op.ddof = number(text("ddof"));
  return Object.keys(op).length > 1 ? op : name;
}

function readAxes() {
  const axis = [...$("axes").querySelectorAll(":checked")].map(({ dataset, value }) => (dataset.axis ? Number(value) : value));
  return {
    axis: axis.length ? axis : undefined,
    groupby: readGroups(),
    weights: text("weights") ? { coslat: $("weights").value } : undefined,
  };
}

function readGroups() {
  const [by, freq, bins] = ["groupby", "freq", "bins"].map(text);
  if ($("grouping-part").hidden || !(freq || bins)) return by || undefined;
  return { by, freq: freq || undefined, bins: bins ? numbers(bins) : undefined };
}

function readWindow() {
  const given = [...$("sizes").querySelectorAll("input")].filter((input) => input.value.trim());
  const size = Object.fromEntries(given.map((input) => [input.dataset.dim, number(input.value.trim())]));
  return shape() === "rolling" ? { size, padding: "trailing" } : { size, stride: size };
}

function readRanges(by) {
  const rows = [...$("ranges").querySelectorAll(`[data-by=${by}]`)].map((row) => {
    const [start, stop] = [...row.querySelectorAll("input")].map((input) => input.value.trim());
    const { dim } = row.dataset;
    const read = by === "sel" && (isTime(dim) || variables[dim].dtype === "str") ? String : number;
    return [dim, { start: start ? read(start) : undefined, stop: stop ? read(stop) : undefined }];
  });
  return orNothing(rows.filter(([, { start, stop }]) => start !== undefined || stop !== undefined));
}
