// Browsing the roots, and a file's variables.

import { json } from "./api.js";
import { $, el, fill, latest, refill } from "./dom.js";
import { bytes, sizes } from "./format.js";

const browsing = latest();
let onChoice = () => {};
let firstRoot = ""; // Paths under it are written short, as jobs may write them.

function mark(list, keys) {
  for (const button of list.querySelectorAll("button")) button.setAttribute("aria-current", keys.includes(button.dataset.key));
}

export const markVariables = (names) => mark($("variables"), names);

export function showVariables(source, chooseVariable) {
  const rows = source.data.map((name) => {
    const variable = source.variables.get(name);
    const { long_name: title, units } = variable.attrs;
    return el("li", {}, el("button", { "data-key": name, onclick: () => chooseVariable(name) },
      el("span", { class: "line" }, el("span", {}, name), el("small", {}, variable.dtype)),
      el("small", {}, [title, units].filter(Boolean).join(", ")),
      el("small", {}, variable.problem ?? sizes(variable)),
      variable.chunks && el("small", {}, `chunks ${variable.chunks.join(" × ")}`)));
  });
  refill($("variables"), rows);
  $("variables-part").hidden = rows.length === 0;
}

function choose(uri) {
  mark($("entries"), [uri]);
  onChoice(uri.startsWith(firstRoot) && !uri.includes("://") ? uri.slice(firstRoot.length) : uri);
}

function entryRow(entry, trail) {
  const isFolder = entry.kind === "folder";
  const kind = entry.kind === "file" ? bytes(entry.size) : entry.kind;
  const onclick = () => (isFolder ? open([...trail, entry], true) : choose(entry.uri));
  return el("li", {}, el("button", { "data-key": entry.uri, onclick },
    el("span", { class: "line" }, el("span", {}, entry.name), el("small", {}, kind))));
}

/** A folder can be a source too: as its files of one kind, joined, or as a store that its name does not reveal. */
function folderRows(uri, entries) {
  const endings = Map.groupBy(entries.filter(({ kind }) => kind !== "folder"), ({ name }) => /\.\w+$/.exec(name)?.[0]);
  const globs = [...endings].filter(([ending, { length }]) => ending && length > 1)
    .map(([ending, { length }]) => ({ name: `*${ending}`, uri: `${uri}/*${ending}`, kind: `join ${length}` }));
  return [...globs, { name: "This folder", uri, kind: "as a store" }];
}

/** `trail` leads from the list of roots to the folder to show. */
async function open(trail, takeFocus) {
  const isLatest = browsing();
  const { uri } = trail.at(-1);
  let folder;
  try {
    folder = await json(uri ? `v1/files?${new URLSearchParams({ uri })}` : "v1/files");
  } catch (problem) {
    $("files-note").textContent = problem.message;
    problem.whenBack?.(() => isLatest() && open(trail, false));
    return;
  }
  if (!isLatest()) return;
  if (folder.kind === "zarr" && $("entries").childElementCount) return choose(uri);
  const { entries, truncated } = folder;
  if (!uri && entries.length) firstRoot = entries[0].uri.replace(/\/?$/, "/");
  const crumb = ({ name }, k) =>
    el("button", { class: "link", title: name, onclick: () => open(trail.slice(0, k + 1), true) }, name.split("/").findLast(Boolean) ?? name);
  fill($("trail"), trail.map(crumb));
  fill($("entries"), [...(trail.length > 2 ? folderRows(uri, entries) : []), ...entries].map((entry) => entryRow(entry, trail)));
  const empty = uri ? "This folder is empty." : "The service has no roots. Start it with --root DIR.";
  $("files-note").textContent = truncated ? "Only the first entries are listed." : entries.length ? "" : empty;
  if (takeFocus) ($("entries").querySelector("button") ?? $("trail").lastChild).focus();
  else if (!uri && entries.length === 1) await open([...trail, entries[0]], false);
}

export function startFiles(chosen) {
  onChoice = chosen;
  open([{ name: "Roots" }], false);
}
