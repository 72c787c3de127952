// How a job's values are typed. What does not read as expected is sent as typed, and the service says what is wrong.

import { Literal, isObject, oneLine, parseExactly } from "./json-text.js";

function number(typed) {
  const plain = typed.replace(/^\+/, "").replace(/^−/, "-").replace(/^(-?)\./, "$10.").replace(/\.$/, "");
  return /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i.test(plain) ? parseExactly(plain) : typed;
}

const items = (typed) => typed.split(/[\s,;]+/).filter(Boolean);
const oneOrList = (values) => (values.length === 1 ? values[0] : values);
const joined = (value) => [value].flat().join(", ");

/** Any field also takes JSON, and shows as JSON what its own spelling cannot say. */
function spelling(read, show = String) {
  const readTyped = (typed) => {
    const text = typed.trim();
    if (!text) return undefined;
    try {
      if (/^[[{"]/.test(text)) return parseExactly(text);
    } catch {
      // Not JSON, or not yet.
    }
    return read(text);
  };
  const showValue = (value) => {
    if (value == null) return "";
    const text = show(value);
    return oneLine(readTyped(text)) === oneLine(value) ? text : oneLine(value);
  };
  return { read: readTyped, show: showValue };
}

const WORDS = { true: true, false: false };

export const TEXT = spelling(String);
export const VALUE = spelling((text) => (Object.hasOwn(WORDS, text) ? WORDS[text] : number(text)));
export const NUMBERS = spelling((text) => oneOrList(items(text).map(number)), joined);
export const NAMES = spelling((text) => text.split(",").map((name) => name.trim()).filter(Boolean), joined);

/** `a to b`, `from a`, `to b`, one label, or a list. */
export function selection(isText) {
  const label = (text) => (isText ? text.trim() : number(text.trim()));
  const read = (text) => {
    const [, start, stop] = text.match(/^(?:from\s+)?(.*?)(?:^|\s)to\s+(.+)$/) ?? text.match(/^from\s+(.+)$/) ?? [];
    if (!start && !stop) return oneOrList(text.split(",").filter((part) => part.trim()).map(label));
    return { start: start ? label(start) : undefined, stop: stop ? label(stop) : undefined };
  };
  const show = (value) => {
    if (!isObject(value)) return joined(value);
    if (value.stop == null) return `from ${value.start}`;
    return value.start == null ? `to ${value.stop}` : `${value.start} to ${value.stop}`;
  };
  return spelling(read, show);
}

const OTHER_RANGES = [
  /^(\d{4}(?:-\d\d){0,2})\s*(?:[-–—:/]|\.{2,})\s*(\d{4}(?:-\d\d){0,2})$/,
  /^(?!\d{4}-\d\d?$)(-?\d+(?:\.\d+)?)\s*(?:[-–—:]|\.{2,})\s*(-?\d+(?:\.\d+)?)$/,
];

/** The form's spelling of what looks like a range in another. It is only offered, since `34-36` may be a label. */
export const asRange = (typed) => OTHER_RANGES.map((range) => range.exec(typed.trim())).find(Boolean)?.slice(1).join(" to ");

/** A path, or `job ID` for an earlier result. */
export const SOURCE = spelling(
  (text) => (/^job [0-9a-f]{32}$/.test(text) ? { job: text.slice(4) } : text),
  (source) => (source.job ? `job ${source.job}` : String(source)),
);

export const isNumber = (value) => typeof value === "number" || value instanceof Literal;

const KEYWORDS = /^(and|as|class|del|else|for|from|global|if|in|is|lambda|not|or|pass|return|with|yield)$/;

/** A name as an expression writes it. */
export const quoted = (name) => (/^[A-Za-z_]\w*$/.test(name) && !KEYWORDS.test(name) ? name : `\`${name}\``);
