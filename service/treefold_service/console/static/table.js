// An output as a table, beside its labels.

import { json, outputPath } from "./api.js";
import { el } from "./dom.js";
import { elements, value } from "./format.js";

const MOST_VALUES = 2_000_000;
const MOST_ROWS = 400;
const MOST_COLUMNS = 24;

const valuesOf = async (job, name) => job.outputs[name].values ?? json(`${outputPath(job, name)}?format=json`);
const upTo = (count) => Array.from({ length: count }, (_, position) => position);
const headings = (texts, scope) => texts.map((text) => el("th", { scope }, text));

function grid(head, rows, note) {
  const table = el("table", {}, el("thead", {}, el("tr", {}, headings(head, "col"))),
    el("tbody", {}, rows.map(([labels, cells]) => el("tr", {}, headings(labels, "row"), cells.map((cell) => el("td", {}, cell))))));
  return [el("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Values" }, table), note && el("p", { class: "hint" }, note)];
}

/** Outputs of one or no dimension stand side by side. With more, the last dimension runs across. */
export async function tableView(job, name) {
  const output = job.outputs[name];
  const { dims, shape, dtype } = output;
  if (elements(output) > MOST_VALUES) return el("p", { class: "hint" }, "This is too large for a table. Download it below.");
  const { coords } = await json(`${outputPath(job, name)}/labels`);
  const label = (axis, position) => {
    const coordinate = Object.hasOwn(coords, dims[axis]) && coords[dims[axis]];
    return coordinate ? value((coordinate.text ?? coordinate.data)[position], coordinate.dtype) : String(position);
  };
  const down = shape.length > 1 ? shape.slice(0, -1) : shape;
  const height = elements({ shape: down });
  const indices = upTo(Math.min(height, MOST_ROWS)).map((row) =>
    down.map((size, axis) => Math.floor(row / elements({ shape: down.slice(axis + 1) })) % size));
  const at = (values, index) => index.reduce((inner, position) => inner[position], values);
  const rows = (cells) => indices.map((index) => [index.map((position, axis) => label(axis, position)), cells(index)]);
  const isCut = height > MOST_ROWS || (shape.length > 1 && shape.at(-1) > MOST_COLUMNS);
  const note = isCut && "Only the first rows and columns are shown. A download has them all.";

  if (shape.length > 1) {
    const values = await valuesOf(job, name);
    const across = upTo(Math.min(shape.at(-1), MOST_COLUMNS));
    const head = [...dims.slice(0, -2), `${dims.at(-2)} \\ ${dims.at(-1)}`, ...across.map((k) => label(shape.length - 1, k))];
    return grid(head, rows((index) => across.map((k) => value(at(values, index)[k], dtype))), note);
  }
  const alike = Object.keys(job.outputs).filter((other) => String(job.outputs[other].dims) === String(dims));
  const columns = await Promise.all(alike.map((other) => valuesOf(job, other)));
  return grid([...dims, ...alike], rows((index) => alike.map((other, k) => value(at(columns[k], index), job.outputs[other].dtype))), note);
}
