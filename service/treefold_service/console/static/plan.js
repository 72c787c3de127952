// What a job will cost, and a sketch of its merge tree.

import { el, svg } from "./dom.js";
import { bytes, counted, sizes } from "./format.js";

const WIDTH = 400;
const HEIGHT = 64;
const MOST_DOTS = 32;

export function planView(plan) {
  const facts = {
    Reads: bytes(plan.bytes_read),
    Tasks: plan.tasks.toLocaleString("en"),
    "Memory a task": bytes(plan.task_memory),
    "Tree depth": String(plan.depth),
  };
  const outputs = Object.entries(plan.outputs).map(([name, output]) => `${name} (${output.dtype}, ${sizes(output)})`);
  return [
    el("dl", {}, Object.entries(facts).map(([name, fact]) => el("div", {}, el("dt", {}, name), el("dd", {}, fact)))),
    tree(plan),
    el("p", { class: "hint" }, `Gives ${outputs.join("; ")}.`, plan.skipna && " Missing values are skipped."),
  ];
}

/** Leaves on top, narrowing level by level to the tiles of the result. A wide level is cut to MOST_DOTS. */
function tree({ tasks, depth, leaves, tiles }) {
  const scale = Math.min(1, MOST_DOTS / Math.max(1, leaves, tiles));
  const [top, bottom] = [leaves, tiles].map((count) => Math.max(1, Math.round(count * scale)));
  const steps = Math.max(1, depth - 1);
  const height = depth > 1 ? HEIGHT : 12;
  const levels = Array.from({ length: Math.max(1, depth) }, (_, row) => {
    const count = Math.ceil(top * (bottom / top) ** (row / steps) - 1e-9);
    const y = 6 + ((height - 12) * row) / steps;
    return Array.from({ length: count }, (_, k) => ({ x: (WIDTH * (k + 0.5)) / count, y }));
  });
  const edges = levels.slice(1).map((parents, row) => levels[row].map(({ x, y }, k, { length }) => {
    const parent = parents[Math.floor((k * parents.length) / length)];
    return svg("line", { x1: x, y1: y, x2: parent.x, y2: parent.y });
  }));
  const summary = `A sketch of ${counted(tasks, "task")} in ${counted(depth, "level")}`;
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "img" }, svg("title", {}, summary), edges,
    levels.flat().map(({ x, y }) => svg("circle", { cx: x, cy: y, r: 3.5 })));
}
