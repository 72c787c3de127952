// A finished job's outputs: as a plot or a table, and as files.

import { outputPath, request } from "./api.js";
import { segments } from "./controls.js";
import { $, el, fill } from "./dom.js";
import { elements, sizes } from "./format.js";
import { Table } from "./table.js";
import { Viewer } from "./viewer.js";

const FORMATS = { nc: "NetCDF", csv: "CSV", json: "JSON", npy: "NumPy", png: "PNG", tif: "GeoTIFF" };
const VIEWS = new Map([["plot", "Plot"], ["table", "Table"]]);
const ALL = "";
let current = { name: undefined, viewer: null };

export const shownOutput = () => current.name;

async function download(job, name, format) {
  const path = name === ALL ? `v1/jobs/${job.id}/outputs` : outputPath(job, name);
  try {
    const href = URL.createObjectURL(await (await request(`${path}?format=${format}`)).blob());
    el("a", { href, download: `${name || `treefold-${job.id.slice(0, 8)}`}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    fill($("job-error"));
  } catch (problem) {
    fill($("job-error"), problem.message).scrollIntoView({ block: "nearest" });
  }
}

function downloadRow(job, name) {
  const outputs = name === ALL ? Object.values(job.outputs) : [job.outputs[name]];
  const canDraw = outputs.every((output) => elements(output) > 1 && output.shape.filter((size) => size > 1).length <= 3);
  const isMap = outputs.every(({ dims }) => [/^(y$|lat)/i, /^(x$|lon)/i].every((side) => dims.some((dim) => side.test(dim))));
  const fits = ([format]) => ({ png: canDraw, tif: isMap, npy: name !== ALL })[format] ?? true;
  const what = name === ALL ? "all" : name;
  const button = ([format, label]) => el("button", { "aria-label": `Download ${what} as ${label}`, onclick: () => download(job, name, format) }, label);
  return el("div", { class: "actions small" }, `Download ${what}`, Object.entries(FORMATS).filter(fits).map(button));
}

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
    fill(downloads, names.length > 1 && downloadRow(job, ALL), downloadRow(job, name));
    draw();
  }

  const choices = new Map(names.map((name) => [name, name]));
  const outputs = segments("Output", { key: "output", choices, chosen: names[0], choose: chooseOutput });
  fill($("result"), el("div", { class: "bar" }, outputs, views), view, caption, downloads);
  chooseOutput(names[0]);
}
