// The service speaks of a job's JSON. While the form is on show, its messages are put in the form's words.

import { $ } from "./dom.js";
import { namesIn } from "./expressions.js";
import { isObject } from "./json-text.js";
import { selection } from "./spelling.js";

/** What the form calls each field. */
export const LABELS = {
  source: "File", uri: "File", variable: "Variables", variables: "Variables",
  concat: "Join along", labels: "Dates in the names", overlap: "Where files overlap",
  of: "Of", op: "Compute", q: "Quantiles", bins: "Bin edges", per: "Per",
  axis: "Over", window: "Rolling", scan: "Running", groupby: "Group by", freq: "Resample",
  shapes: "Shapes", cover: "Cells count",
  where: "Where", weights: "Weights", skipna: "Missing values", min_count: "Fewest valid values",
  sel: "Selection", inputs: "Inputs", outputs: "Outputs",
};

const PHRASES = [
  [/ To select by position use 'isel'\./, ""],
  [/Use 'isel'/, "Edit as JSON to select by position"],
  [/'start' and 'stop' within it, in the order that the step meets them/, "a range within it, in that order"],
  [/, a range, or 'nearest'/, ", or a range"],
  [/ as 'start'/, " first"],
  [/ or a list or an object/, ", a list or a range"],
  [/^The field '(?:.*\.)?(\w+)' is required/, "'$1' is empty"],
  [/'groupby' takes either 'by'.*/, "Say what to group by."],
  [/, as in \{.*\}/, ""],
  [/'(\w+)': (\d+) they/, "'$1' at $2 they"],
  [/'(steps)'/, "$1"],
  [/Set (`variable`) to one of/, "Under $1, tick one of"],
];

/** Python's spelling of a range or a selection, nested up to three deep. */
const MAP = /\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}/g;

function spelled(value) {
  if (!isObject(value) || "start" in value || "stop" in value) return selection(typeof (value?.start ?? value?.stop ?? value) === "string").show(value);
  return Object.entries(value).map(([key, inner]) => (/^i?sel$/.test(key) ? spelled(inner) : `${key} ${spelled(inner)}`)).join(", ");
}

function asTyped(map) {
  try {
    return /^\{'(start|stop|sel|isel)'/.test(map) ? `“${spelled(JSON.parse(map.replaceAll("'", '"')))}”` : map;
  } catch {
    return map; // It was cut short.
  }
}

function subjectFor(field) {
  const [, step, path] = field.match(/^(?:steps\.([^.]*)\.?)?(.*)$/s);
  const [, part, dim] = path.match(/^(i?sel|window\.size)(?:\.([^.]*))?/) ?? [];
  const name = path.replace(/\[\d+\]/g, "").split(".").at(-1) || "of";
  const subject = part ? `The ${part.endsWith("sel") ? "selection" : "size"}${dim ? ` of ${dim}` : ""}` : `“${LABELS[name] ?? name}”`;
  return step === undefined ? subject : `${subject} in ${step}`;
}

/** A variable may well be called `weights`. */
const ownNames = () => [
  ...[...$("variables").querySelectorAll("button")].map(({ dataset }) => dataset.key),
  ...namesIn([...$("fields").querySelectorAll("input, textarea")].map(({ value }) => value)),
];

export function inFormWords(message, field = "") {
  if ($("fields").hidden) return message;
  const own = ownNames();
  const label = (quotation, _, name) => (Object.hasOwn(LABELS, name) && !own.includes(name) ? `“${LABELS[name]}”` : quotation);
  const led = field && [" ", ",", ":"].some((next) => message.startsWith(field + next)) ? subjectFor(field) + message.slice(field.length) : message;
  return PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), led)
    .replace(MAP, asTyped)
    .replace(/(['`])(?:steps\.[^.']*\.)?(\w+)\1/g, label);
}
