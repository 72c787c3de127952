// A finished job's outputs: as a plot or a table, and as files.

import { segments } from "./controls.js";
import { $, el, fill } from "./dom.js";
import { downloadRow } from "./downloads.js";
import { elements, sizes } from "./format.js";
import { Table } from "./table.js";
import { Viewer } from "./viewer.js";

const VIEWS = new Map([["plot", "Plot"], ["table", "Table"]]);
let current = { name: undefined, viewer: null };

export const shownOutput = () => current.name;

function emptyNote(name, { dims, shape }) {
  const empty = dims.filter((_, axis) => shape[axis] === 0);
  return el("p", { class: "warning" }, `${name} has no values: there is nothing along ${empty.join(" or ")}.`);
}

export function showResult(job) {
  current.viewer?.stop();
  current = { name: undefined, viewer: null };
  if (job?.status !== "succeeded") return void fill($("result"));
  const names = Object.keys(job.outputs);
  const [view, views, caption, downloads] = [{ id: "view" }, {}, { class: "hint" }, {}].map((attributes) => el("div", attributes));
  const positions = new Map(); // By dimension, so that another output, or the table, opens at the same place.
  let wanted = "plot";

  function draw() {
    const { name } = current;
    const output = job.outputs[name];
    current.viewer?.stop();
    if (elements(output) === 0) return void fill(view, emptyNote(name, output));
    const isPlot = wanted === "plot" && elements(output) > 1;
    current.viewer = isPlot ? new Viewer(job, name, positions) : null;
    fill(view, (current.viewer ?? new Table(job, name, positions)).node);
  }

  function chooseView(choice) {
    wanted = choice;
    draw();
  }

  function chooseOutput(name) {
    const output = job.outputs[name];
    current.name = name;
    fill(views, elements(output) > 1 && segments("View", { key: "view", choices: VIEWS, chosen: wanted, choose: chooseView }));
    caption.textContent = `${name}: ${output.dtype}, ${sizes(output)}`;
    fill(downloads, names.length > 1 && downloadRow(job, null), downloadRow(job, name));
    draw();
  }

  const choices = new Map(names.map((name) => [name, name]));
  const outputs = segments("Output", { key: "output", choices, chosen: names[0], choose: chooseOutput });
  fill($("result"), el("div", { class: "bar" }, outputs, views), view, caption, downloads);
  chooseOutput(names[0]);
}
