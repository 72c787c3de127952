// The cell under the pointer, or under the arrow keys, and what it holds.

import { el, fill, oneAtATime } from "./dom.js";

const PROMPT = "Point at the plot, or use the arrow keys on it.";

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function nearest(values, wanted) {
  const distances = values.map((value) => Math.abs(value - wanted));
  return distances.indexOf(Math.min(...distances));
}

/** `read()` gives the words for the cell, and `pan(axis, direction)` brings more cells into the picture. */
export class Cursor {
  /** The output's position by axis, once there is a cell. */
  at = null;
  /** The cell that was clicked or reached by keys. The cursor rests there when the pointer leaves. */
  pinned = null;

  constructor({ read, pan }) {
    this.pan = pan;
    this.lines = { x: el("div", { class: "upright", hidden: true }), y: el("div", { class: "level", hidden: true }) };
    this.readout = el("p", { id: "readout", role: "status" }, PROMPT);
    const explain = (problem) => {
      problem.whenBack?.(this.read);
      return problem.message;
    };
    this.read = oneAtATime(async () => fill(this.readout, this.at ? await read().catch(explain) : PROMPT));
  }

  get sides() { return ["x", "y"].filter((side) => this.picture?.[side]); }

  /** A new picture keeps the cell, or the nearest that it shows. */
  showOn(picture) {
    this.picture = picture;
    if (this.at) this.moveTo((side) => this.cell(side));
  }

  pin(cell) {
    this.pinned = cell;
  }

  rest() {
    this.at = this.pinned;
    if (this.at) return this.moveTo((side) => this.cell(side));
    for (const line of Object.values(this.lines)) line.hidden = true;
    this.read();
  }

  cell(side) {
    const { axis, positions } = this.picture[side];
    return axis in (this.at ?? {}) ? nearest(positions, this.at[axis]) : positions.length >> 1;
  }

  moveTo(cellOf) {
    const { frame } = this.picture;
    const percent = (share) => `${100 * share}%`;
    const at = {};
    this.lines.y.hidden = true;
    for (const side of this.sides) {
      const { axis, positions, centres } = this.picture[side];
      const cell = cellOf(side);
      const centre = percent(centres[cell]);
      at[axis] = positions[cell];
      this.lines[side].hidden = false;
      Object.assign(this.lines[side].style, side === "x"
        ? { left: centre, top: percent(frame.top), bottom: percent(1 - frame.bottom) }
        : { top: centre, left: percent(frame.left), right: percent(1 - frame.right) });
    }
    this.at = at;
    this.read();
  }

  point(event, image) {
    if (!this.picture) return;
    const { left, top, width, height } = image.getBoundingClientRect();
    const share = { x: (event.clientX - left) / width, y: (event.clientY - top) / height };
    const { frame } = this.picture;
    if (share.x < frame.left || share.x > frame.right || share.y < frame.top || share.y > frame.bottom) return;
    const cellOf = (side) => nearest(this.picture[side].centres, share[side]);
    const hasMoved = !this.at || this.sides.some((side) => cellOf(side) !== this.cell(side));
    if (hasMoved) this.moveTo(cellOf);
  }

  /** Move by some cells to the right, or down. */
  step(side, by) {
    if (!this.sides.includes(side)) return;
    const { axis, centres } = this.picture[side];
    const forward = centres[0] > centres.at(-1) ? -by : by;
    const cell = clamp(this.cell(side) + forward, 0, centres.length - 1);
    if (!this.at) this.moveTo((each) => this.cell(each));
    else if (cell === this.cell(side)) this.pan(axis, Math.sign(forward));
    else this.moveTo((each) => (each === side ? cell : this.cell(each)));
    this.pin(this.at);
  }
}
