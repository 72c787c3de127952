// Numbers, sizes and times as people read them.

export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, Number(count))) / 10));
  return `${Number((Number(count) / 1024 ** power).toPrecision(3))} ${units[power]}`;
}

export const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export const sizes = ({ shape, dims }) =>
  shape.map((size, axis) => (dims ? `${dims[axis]} ${size}` : size)).join(" × ") || "one value";

export const elements = ({ shape }) => shape.reduce((product, size) => product * size, 1);

export function duration(start, end) {
  const seconds = (Date.parse(end) - Date.parse(start)) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

export const moment = (text) => new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export const TONES = { queued: "busy", running: "busy", succeeded: "good", failed: "bad", cancelled: "" };
