// Jobs as JSON text, and back, with no number changed on the way.

/** A number that JavaScript would spell otherwise: 1.0 is no integer, and a 64-bit integer has more digits. */
export class Literal {
  constructor(text) { this.text = text; }
  toString() { return this.text; }
}

export const isObject = (value) => value?.constructor === Object;
export const listed = (value) => (value == null ? [] : [value].flat());

export const parseExactly = (text) => JSON.parse(text, (_, value, context) =>
  (typeof value === "number" && context && context.source !== String(value) ? new Literal(context.source) : value));

/** JSON with each inner value on one line where that fits in `width`. */
export function compactJson(item, width = 72, indent = "") {
  if (item instanceof Literal) return item.text;
  if (item === null || typeof item !== "object") return JSON.stringify(item);
  const isList = Array.isArray(item);
  const parts = Object.entries(item).filter(([, inner]) => inner !== undefined)
    .map(([key, inner]) => (isList ? "" : `${JSON.stringify(key)}: `) + compactJson(inner, width, `${indent}  `));
  const [open, close] = isList ? "[]" : "{}";
  const line = open + parts.join(", ") + close;
  if (width === Infinity || (indent && indent.length + line.length <= width)) return line;
  return `${open}\n${parts.map((part) => `${indent}  ${part}`).join(",\n")}\n${indent}${close}`;
}

export const oneLine = (item) => compactJson(item, Infinity);
