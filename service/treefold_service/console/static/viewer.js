// An output as a line, bars or a map. The service draws each picture at the size that it is shown.

import { json, outputPath, query } from "./api.js";
import { Cursor } from "./cursor.js";
import { $, el, fill, oneAtATime, refill } from "./dom.js";
import { pointerOn } from "./pointer.js";
import { boxText, stepper, tableOf } from "./stepper.js";
import { Viewport } from "./viewport.js";

const ARROWS = { ArrowLeft: ["x", -1], ArrowRight: ["x", 1], ArrowUp: ["y", -1], ArrowDown: ["y", 1] };
const pixels = (length) => Math.max(200, Math.min(2560, Math.round(length)));

export class Viewer {
  /** Until the first picture, the service chooses `x` and `y`. A line has no `y`. */
  choices = { x: null, y: null, centred: null, one_scale: true };
  steppers = [];

  constructor(job, name, positions) {
    Object.assign(this, { job, name, positions, ...job.outputs[name] });
    this.viewport = new Viewport(this.shape);
    this.draw = oneAtATime(() => this.fetchPicture().catch((problem) => this.report(problem)));
    this.cursor = new Cursor({ read: () => this.readCell(), pan: (axis, direction) => this.pan(axis, direction) });
    this.image = el("img", { alt: "", draggable: "false" });
    this.plot = el("div", {
      id: "plot", tabindex: 0, role: "application", "aria-busy": "true",
      "aria-label": `Plot of ${name}. Arrows move, plus and minus zoom, Page Up and Page Down step, and Enter enlarges.`,
      ...pointerOn({ ...this, zoom: (factor) => this.zoom(factor) }), onkeydown: (event) => this.press(event),
    }, this.image, Object.values(this.cursor.lines));
    [this.problem, this.stepping, this.settings] = [{ class: "error" }, {}, { class: "settings" }].map((attributes) => el("div", attributes));
    this.enlarger = el("button", { id: "enlarge", onclick: () => this.enlarge() }, "Enlarge");
    const zoomer = (sign, words, factor) => el("button", { class: "repeats", "aria-label": words, title: words, onclick: () => this.zoom(factor) }, sign);
    const tools = el("div", { class: "actions small" }, zoomer("+", "Zoom in", 0.5), zoomer("−", "Zoom out", 2), this.enlarger, this.settings);
    this.body = el("div", { class: "viewer" }, this.plot, this.problem, this.cursor.readout, this.stepping, tools);
    this.node = el("div", {}, this.body);
    this.resizes = new ResizeObserver(() => this.draw());
    this.resizes.observe(this.plot);
  }

  stop() {
    this.resizes.disconnect();
  }

  report(problem) {
    fill(this.problem, problem.message);
    problem.whenBack?.(this.draw);
  }

  get axes() { return [this.choices.x, this.choices.y].filter((axis) => axis !== null); }

  position(axis) { return Math.min(this.positions.get(this.dims[axis]) ?? 0, this.shape[axis] - 1); }

  /** The spans of the axes on show, and one position of each other. */
  get box() {
    return this.viewport.spans.map((span, axis) => (this.axes.includes(axis) ? span : [this.position(axis), this.position(axis) + 1]));
  }

  async fetchPicture() {
    if (!this.plot.isConnected) return;
    this.plot.ariaBusy = "true";
    const isFirst = this.choices.x === null;
    const box = isFirst ? this.viewport.spans : this.box;
    const size = { width: pixels(this.plot.clientWidth), height: pixels(this.plot.clientHeight), density: Math.max(1, Math.min(2, devicePixelRatio)) };
    const picture = await json(`${outputPath(this.job, this.name)}/view?${query({ box: boxText(box), ...this.choices, ...size })}`);
    if (isFirst) {
      Object.assign(this.choices, { x: picture.x.axis, y: picture.y?.axis ?? null });
      this.drawSteppers();
      if (this.box.some(([start]) => start > 0)) return this.fetchPicture();
    }
    const { names, labels } = await tableOf(this.job, this.name, box.map(([start]) => [start, start + 1]));
    for (const [axis, each] of this.steppers.entries()) if (each) each.label(names[axis], labels[axis][0]);
    this.drawnBox = box;
    this.image.src = `data:image/png;base64,${picture.png}`;
    this.plot.classList.toggle("zoomed", this.axes.some((axis) => this.viewport.isZoomed(axis)));
    this.cursor.showOn(picture);
    this.drawSettings(picture);
    fill(this.problem);
    this.plot.ariaBusy = "false";
  }

  async readCell() {
    const starts = this.drawnBox.map(([start], axis) => this.cursor.at[axis] ?? start);
    const { names, labels, others, cells, units } = await tableOf(this.job, this.name, starts.map((start) => [start, start + 1]));
    const further = Object.entries(others).map(([name, other]) => `${name} ${other.labels[0]}`);
    const place = [...names.map((name, axis) => `${name} ${labels[axis][0]}`), ...further].join(", ");
    return [el("b", {}, units ? `${cells[0]} ${units}` : cells[0]), ` at ${place}`];
  }

  drawSteppers() {
    this.steppers = this.shape.map((length, axis) => {
      const move = (position) => {
        this.positions.set(this.dims[axis], position);
        this.draw();
      };
      return length > 1 && !this.axes.includes(axis) && stepper(this.dims[axis], { length, position: this.position(axis), move });
    });
    fill(this.stepping, this.steppers.map((each) => each?.node));
  }

  drawSettings(picture) {
    const axes = [...this.shape.keys()].filter((axis) => this.shape[axis] > 1);
    const axisChoice = (label, side, choices) => {
      const option = (axis) => el("option", { value: axis ?? "", selected: axis === this.choices[side] }, this.dims[axis] ?? "values");
      const onchange = ({ target }) => this.turn(side, target.value === "" ? null : Number(target.value));
      return el("label", { class: "check" }, label, el("select", { "data-key": side, onchange }, choices.map(option)));
    };
    const tick = (label, name) => {
      const onchange = ({ target }) => {
        this.choices[name] = target.checked;
        this.draw();
      };
      return picture[name] !== null && el("label", { class: "check" }, el("input", { type: "checkbox", "data-key": name, checked: picture[name], onchange }), label);
    };
    const isSampled = picture.y && [picture.x, picture.y].some(({ positions }) => positions[1] - positions[0] > 1);
    const state = JSON.stringify([this.choices, picture.centred, picture.one_scale, isSampled]);
    if (state === this.settingsState) return;
    this.settingsState = state;
    refill(this.settings, [
      axes.length > 1 && [axisChoice("Across", "x", axes), axisChoice("Up", "y", [...axes, null])],
      tick("Centre on zero", "centred"),
      tick("One scale throughout", "one_scale"),
      isSampled && el("span", {}, "Sampled: zoom in to see every cell."),
    ]);
  }

  /** Choosing the other side's axis swaps the two. */
  turn(side, axis) {
    const { choices } = this;
    const other = side === "x" ? "y" : "x";
    const spare = [...this.shape.keys()].findLast((each) => each !== axis && this.shape[each] > 1);
    if (axis !== null && choices[other] === axis) choices[other] = choices[side] ?? spare;
    choices[side] = axis;
    for (const [each, position] of Object.entries(this.cursor.at ?? {})) this.positions.set(this.dims[each], position);
    this.drawSteppers();
    this.draw();
  }

  zoom(factor) {
    for (const axis of this.axes) this.viewport.zoom(axis, factor, this.cursor.at?.[axis]);
    this.draw();
  }

  pan(axis, direction) {
    if (!this.viewport.pan(axis, direction)) return;
    this.cursor.at[axis] += direction;
    this.draw();
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = (words) => this.stepping.querySelector(`[aria-label^=${words}]`)?.click();
    const [side, direction] = ARROWS[event.key] ?? [];
    const action = side ? () => this.cursor.step(side, direction * (event.shiftKey ? 10 : 1)) : {
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2),
      PageDown: () => step("Next"), PageUp: () => step("Previous"), Enter: () => this.enlarge(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  enlarge() {
    const dialog = $("enlarged");
    if (dialog.open) return dialog.close();
    dialog.addEventListener("close", () => {
      this.node.append(this.body);
      this.enlarger.textContent = "Enlarge";
      this.plot.focus();
    }, { once: true });
    dialog.append(this.body);
    this.enlarger.textContent = "Close";
    dialog.showModal();
    this.plot.focus();
  }
}
