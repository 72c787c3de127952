// A result as a file. The browser fetches it from a link, so it goes straight to disk and shows its own progress.

import { IS_BACK, json, query } from "./api.js";
import { el, fill } from "./dom.js";
import { elements } from "./format.js";
import { listed } from "./json-text.js";

const FORMATS = { nc: "NetCDF", csv: "CSV", json: "JSON", npy: "NumPy", png: "PNG", tif: "GeoTIFF" };
const MOST_LETTERS = 60;

/** A file's name without its ending: what the job read, and then the `parts`. */
export function fileStem(request, ...parts) {
  const [source] = listed(request?.source);
  const [path = ""] = listed(typeof source === "string" ? source : source?.uri);
  const plain = (text) => String(text).replace(/[^\p{L}\p{N}_-]+/gu, "-").replace(/^[-_]+|[-_]+$/g, "").slice(0, MOST_LETTERS);
  const file = String(path).split("/").map((name) => plain(name.replace(/\.\w+$|\{.*?\}|\[.*?\]/g, ""))).findLast(Boolean);
  return [file ?? "treefold", ...[source?.variable, ...parts].filter(Boolean).map(plain)].join("_");
}

/** Buttons for one output, or for all if `name` is null. */
export function downloadRow(job, name) {
  const outputs = name === null ? Object.values(job.outputs) : [job.outputs[name]];
  const canDraw = outputs.every((output) => elements(output) > 1 && output.shape.filter((size) => size > 1).length <= 3);
  const isMap = outputs.every(({ dims }) => [/^(y$|lat)/i, /^(x$|lon)/i].every((side) => dims.some((dim) => side.test(dim))));
  const fits = ([format]) => ({ png: canDraw, tif: isMap, npy: name !== null })[format] ?? true;
  const note = el("p", { role: "status", class: "hint" });
  const say = (kind, words) => {
    note.className = kind;
    fill(note, words).scrollIntoView({ block: "nearest" });
  };

  async function download(format) {
    const file = `${fileStem(job.request, name, job.id.slice(0, 8))}.${format}`;
    say("hint", `The service is making ${file}…`);
    try {
      const { url } = await json(`v1/jobs/${job.id}/links?${query({ output: name, format })}`, { method: "POST" });
      el("a", { href: `.${url}`, download: file }).click();
      say("hint", `The browser is saving ${file}.`);
    } catch (problem) {
      say("error", `${file} was not made. ${problem.message}`);
      problem.whenBack?.(() => note.className === "error" && fill(note, `${file} was not made. ${IS_BACK}`));
    }
  }

  const what = name ?? "all";
  const button = ([format, label]) => el("button", { "aria-label": `Download ${what} as ${label}`, onclick: () => download(format) }, label);
  return [el("div", { class: "actions small" }, `Download ${what}`, Object.entries(FORMATS).filter(fits).map(button)), note];
}
