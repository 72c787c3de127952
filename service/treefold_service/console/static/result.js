// A finished job's outputs: as a table or a plot, and as files.

import { outputPath, request } from "./api.js";
import { $, el, fill, latest } from "./dom.js";
import { elements, sizes } from "./format.js";
import { tableView } from "./table.js";

const FORMATS = { nc: "NetCDF", csv: "CSV", npy: "NumPy", json: "JSON", png: "PNG" };
const PLOTS = [null, "Line", "Map", "Maps"];
const drawing = latest();

function segments(name, choices, chosen, onChoice) {
  const radio = (value) => el("input", { type: "radio", name, value, checked: value === chosen, onchange: () => onChoice(value) });
  return el("div", { class: "segments", role: "radiogroup", "aria-label": name },
    choices.map((choice) => el("label", {}, radio(choice), el("span", {}, choice))));
}

const plotOf = (output) => (elements(output) > 1 ? PLOTS[output.shape.filter((size) => size > 1).length] : null);

const fetchFile = async (job, name, format) => (await request(`${outputPath(job, name)}?format=${format}`)).blob();

async function plotView(job, name) {
  const src = URL.createObjectURL(await fetchFile(job, name, "png"));
  return el("img", { src, alt: `Plot of ${name}; the table has its values`, onload: () => URL.revokeObjectURL(src) });
}

async function download(job, name, format) {
  try {
    const href = URL.createObjectURL(await fetchFile(job, name, format));
    el("a", { href, download: `${name}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (problem) {
    $("job-error").textContent = problem.message;
  }
}

export function showResult(job) {
  drawing();
  if (job?.status !== "succeeded") return void fill($("result"));
  const names = Object.keys(job.outputs);
  const [view, views, caption, downloads] = [{ id: "view" }, {}, { class: "hint" }, { class: "actions" }].map((a) => el("div", a));
  let wantsTable = false;

  async function draw(name) {
    const isLatest = drawing();
    const isPlot = !wantsTable && plotOf(job.outputs[name]);
    if (!view.firstChild) fill(view, el("p", { class: "hint" }, "Loading…"));
    const drawn = await (isPlot ? plotView : tableView)(job, name).catch((problem) => el("p", { class: "error" }, problem.message));
    if (isLatest()) fill(view, drawn);
  }

  function choose(name) {
    const output = job.outputs[name];
    const plot = plotOf(output);
    fill(views, plot && segments("view", [plot, "Table"], wantsTable ? "Table" : plot, (choice) => {
      wantsTable = choice === "Table";
      draw(name);
    }));
    caption.textContent = `${name}: ${output.dtype}, ${sizes(output)}`;
    fill(downloads, `Download ${name}`, Object.entries(FORMATS).filter(([format]) => plot || format !== "png").map(([format, label]) =>
      el("button", { "data-format": format, onclick: () => download(job, name, format) }, label)));
    draw(name);
  }

  fill($("result"), el("div", { class: "bar" }, segments("output", names, names[0], choose), views), view, caption, downloads);
  choose(names[0]);
}
