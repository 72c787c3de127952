// An output as a table, a page at a time.

import { el, fill, oneAtATime } from "./dom.js";
import { stepper, tableOf } from "./stepper.js";

const ROWS = 400;
const COLUMNS = 24;

const titled = (name, units) => (units ? `${name} [${units}]` : name);

/** The output's further coordinates that vary down the page, across it, or both ways. Each gives its label at a cell. */
function furtherLabels({ labels, others }, down, across) {
  const coordinates = Object.entries(others).map(([name, { axes, labels: texts }]) => ({
    name,
    varies: [down, across].map((axis) => axes.includes(axis)),
    at: (row, column) => texts[axes.reduce((flat, axis) => flat * labels[axis].length + ({ [down]: row, [across]: column }[axis] ?? 0), 0)],
  }));
  const varying = (...ways) => coordinates.filter(({ varies }) => String(varies) === String(ways));
  return { ofRows: varying(true, false), ofColumns: varying(false, true), ofCells: varying(true, true) };
}

const smallPrint = (coordinates, row, column) => coordinates.length > 0 && el("small", {}, coordinates.map(({ at }) => at(row, column)).join(", "));

/** `tables` has an answer of the service for each output, by its name. */
function grid(tables, down, across) {
  const [first] = tables.values();
  const { names, labels, cells, units } = first;
  const { ofRows, ofColumns, ofCells } = furtherLabels(first, down, across);
  const columns = across === undefined
    ? [...tables].map(([name, table]) => ({ title: titled(name, table.units), cell: (row) => table.cells[row] }))
    : labels[across].map((label, column, { length }) => ({
      title: [label, smallPrint(ofColumns, 0, column)],
      cell: (row) => [cells[row * length + column], smallPrint(ofCells, row, column)],
    }));
  const corner = across === undefined ? names[down] : titled(`${names[down]} \\ ${names[across]}`, units);
  const sides = down === undefined ? [] : [{ name: corner, at: (row) => labels[down][row] }, ...ofRows];
  const line = (_, row) => el("tr", {}, sides.map(({ at }) => el("th", { scope: "row" }, at(row))), columns.map(({ cell }) => el("td", {}, cell(row))));
  const head = [...sides.map(({ name }) => name), ...columns.map(({ title }) => title)].map((title) => el("th", { scope: "col" }, title));
  const small = [...ofColumns, ...ofCells].map(({ name }) => name).join(", ");
  return el("table", {},
    small ? el("caption", {}, el("span", {}, `In small print: ${small}`)) : null,
    el("thead", {}, el("tr", {}, head)), el("tbody", {}, (labels[down] ?? [null]).map(line)));
}

/** Outputs of one or no dimension stand side by side. With more, the last two run down and across. */
export class Table {
  constructor(job, name, positions) {
    Object.assign(this, { job, name, ...job.outputs[name] });
    const { dims, shape } = this;
    const spread = [...shape.keys()].filter((axis) => shape[axis] > 1 || shape.length <= 2).slice(-2);
    [this.down, this.across] = spread;
    const pageOf = (axis) => ({ [this.down]: ROWS, [this.across]: COLUMNS })[axis] ?? 1;
    const span = (axis, page) => [page * pageOf(axis), Math.min(shape[axis], (page + 1) * pageOf(axis))];
    const firstPage = (axis) => (spread.includes(axis) ? 0 : Math.min(positions.get(dims[axis]) ?? 0, shape[axis] - 1));
    this.box = shape.map((_, axis) => span(axis, firstPage(axis)));
    const draw = oneAtATime(() => this.draw());
    this.steppers = shape.map((length, axis) => {
      const move = (page) => {
        this.box[axis] = span(axis, page);
        if (!spread.includes(axis)) positions.set(dims[axis], page);
        draw();
      };
      return length > pageOf(axis) && stepper(dims[axis], { length: Math.ceil(length / pageOf(axis)), position: firstPage(axis), move });
    });
    this.sheet = el("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Values" });
    this.node = el("div", {}, this.sheet, this.steppers.map((each) => each?.node));
    draw();
  }

  async draw() {
    const { job, name, dims, shape, down, across } = this;
    const isAlike = (other) => String([job.outputs[other].dims, job.outputs[other].shape]) === String([dims, shape]);
    const names = across === undefined ? Object.keys(job.outputs).filter(isAlike) : [name];
    let tables;
    try {
      tables = await Promise.all(names.map((each) => tableOf(job, each, this.box)));
    } catch (problem) {
      fill(this.sheet, el("p", { class: "error" }, problem.message));
      problem.whenBack?.(() => this.draw());
      return;
    }
    const [{ names: coordinates, labels }] = tables;
    for (const [axis, each] of this.steppers.entries()) {
      if (each) each.label(coordinates[axis], [...new Set([labels[axis][0], labels[axis].at(-1)])].join(" to "));
    }
    fill(this.sheet, grid(new Map(names.map((each, k) => [each, tables[k]])), down, across));
  }
}
