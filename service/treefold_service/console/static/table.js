// An output as a table, a page at a time.

import { el, fill, oneAtATime } from "./dom.js";
import { stepper, tableOf } from "./stepper.js";

const ROWS = 400;
const COLUMNS = 24;

const headings = (texts, scope) => texts.map((text) => el("th", { scope }, text));
const titled = (name, units) => (units ? `${name} [${units}]` : name);

function grid(head, labels, cellsOf) {
  const row = (label, position) => el("tr", {}, headings(label, "row"), cellsOf(position).map((cell) => el("td", {}, cell)));
  return el("table", {}, el("thead", {}, el("tr", {}, headings(head, "col"))), el("tbody", {}, labels.map(row)));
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
      return;
    }
    const [{ labels, cells, units }] = tables;
    for (const [axis, each] of this.steppers.entries()) {
      if (each) each.label = [...new Set([labels[axis][0], labels[axis].at(-1)])].join(" to ");
    }
    const rows = down === undefined ? [[]] : labels[down].map((label) => [label]);
    if (across === undefined) {
      const head = [...(down === undefined ? [] : [dims[down]]), ...names.map((each, k) => titled(each, tables[k].units))];
      fill(this.sheet, grid(head, rows, (row) => tables.map((table) => table.cells[row])));
    } else {
      const width = labels[across].length;
      const head = [titled(`${dims[down]} \\ ${dims[across]}`, units), ...labels[across]];
      fill(this.sheet, grid(head, rows, (row) => cells.slice(row * width, (row + 1) * width)));
    }
  }
}
