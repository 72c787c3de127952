// The part of an output that a plot spans: a start and a stop along each axis.

const FEWEST_CELLS = 3;

export class Viewport {
  constructor(shape) {
    this.shape = shape;
    this.spans = shape.map((length) => [0, length]);
  }

  length(axis) { return this.spans[axis][1] - this.spans[axis][0]; }
  middle(axis) { return this.spans[axis][0] + this.length(axis) / 2; }
  isZoomed(axis) { return this.length(axis) < this.shape[axis]; }

  /** Returns whether the span moved. */
  centre(axis, middle, length = this.length(axis)) {
    const [before] = this.spans[axis];
    const start = Math.max(0, Math.min(this.shape[axis] - length, Math.round(middle - length / 2)));
    this.spans[axis] = [start, start + length];
    return start !== before;
  }

  /** Around a cell, or else the middle. */
  zoom(axis, factor, cell) {
    const length = Math.min(this.shape[axis], Math.max(FEWEST_CELLS, Math.ceil(this.length(axis) * factor)));
    this.centre(axis, cell === undefined ? this.middle(axis) : cell + 0.5, length);
  }

  /** By half of what is on show. Returns whether there was room. */
  pan(axis, direction) {
    return this.centre(axis, this.middle(axis) + direction * Math.max(1, this.length(axis) >> 1));
  }
}
