// Numbers, sizes and times as people read them.

export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, Number(count))) / 10));
  return `${Number((Number(count) / 1024 ** power).toPrecision(3))} ${units[power]}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const sizes = ({ shape, dims }) =>
  shape.map((size, axis) => (dims ? `${dims[axis]} ${size}` : size)).join(" × ") || "one value";

export const elements = ({ shape }) => shape.reduce((product, size) => product * size, 1);

export function duration(start, end) {
  const seconds = (Date.parse(end) - Date.parse(start)) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export const moment = (text) => new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** The shortest text that reads back as the same value of its dtype. */
export function value(number, dtype) {
  if (Array.isArray(number)) {
    const [real, imaginary] = number.map((part) => value(part, dtype));
    return `${real}${imaginary.startsWith("-") ? "" : "+"}${imaginary}j`;
  }
  if (Object.is(number, -0)) return "-0";
  if (typeof number === "number" && ["float32", "complex64"].includes(dtype)) {
    for (let digits = 1; digits <= 9; digits++) {
      const short = Number(number.toPrecision(digits));
      if (Math.fround(short) === number) return String(short);
    }
  }
  return String(number).replace(/T00:00:00(\.0+)?$/, "");
}

export const TONES = { queued: "busy", running: "busy", succeeded: "good", failed: "bad", cancelled: "" };

/** JSON with each value on one line where that fits. */
export function compactJson(item, indent = "") {
  const isList = Array.isArray(item);
  if (item === null || typeof item !== "object") return JSON.stringify(item);
  const parts = Object.entries(item).filter(([, inner]) => inner !== undefined)
    .map(([key, inner]) => (isList ? "" : `${JSON.stringify(key)}: `) + compactJson(inner, `${indent}  `));
  const [open, close] = isList ? "[]" : "{}";
  const line = open + parts.join(", ") + close;
  if (indent && indent.length + line.length <= 60) return line;
  return `${open}\n${parts.map((part) => `${indent}  ${part}`).join(",\n")}\n${indent}${close}`;
}
