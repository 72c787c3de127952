// What a job will read, need and give, or why it cannot run.

import { $, el, fill } from "./dom.js";
import { clearProblem, explained, showProblem } from "./field-errors.js";
import { bytes, counted, sizes } from "./format.js";
import { inFormWords } from "./wording.js";

const list = (kind, lines) => el("ul", { class: kind }, lines.map((line) => el("li", {}, inFormWords(line))));

export const remarks = (warnings, notes = []) => [list("warnings", warnings), list("notes", notes)];

function passRow({ steps, reads, bytes_read: read, bytes_written: written }) {
  const cost = `reads ${reads.join(", ")} (${bytes(read)})${written ? `, writes ${bytes(written)}` : ""}`;
  return el("li", {}, el("b", {}, steps.join(", ")), " ", cost);
}

/** The plan in one line. */
const outlook = ({ passes, bytes_read: read, task_memory: memory, warnings, notes }) => [
  warnings.length > 0 && counted(warnings.length, "warning"),
  notes.length > 0 && counted(notes.length, "note"),
  passes && counted(passes.length, "pass", "passes"),
  `reads ${bytes(read)}`,
  `${bytes(memory)} a task`,
].filter(Boolean).join(" · ");

function planView(plan) {
  const facts = {
    Passes: plan.passes?.length,
    Reads: bytes(plan.bytes_read),
    Scratch: plan.bytes_written ? bytes(plan.bytes_written) : undefined,
    States: plan.bytes_kept ? bytes(plan.bytes_kept) : undefined,
    "Memory a task": bytes(plan.task_memory),
    Tasks: plan.tasks.toLocaleString("en"),
    "Threads busy": plan.parallelism,
  };
  const fact = ([name, value]) => value !== undefined && el("div", {}, el("dt", {}, name), el("dd", {}, String(value)));
  const outputs = Object.entries(plan.outputs).map(([name, output]) => `${name} (${output.dtype}, ${sizes(output)})`);
  return [
    el("dl", {}, Object.entries(facts).map(fact)),
    plan.passes?.length > 1 && el("ol", { "aria-label": "Passes" }, plan.passes.map(passRow)),
    el("p", { class: "hint" }, `Gives ${outputs.join("; ")}.`, plan.skipna && " Missing values are skipped."),
    remarks(plan.warnings, plan.notes),
  ];
}

/** Show a plan, a problem, or neither. */
export function showOutcome(plan, problem, takesFocus) {
  fill($("plan"), plan && planView(plan)).ariaBusy = "false";
  fill($("outlook"), plan ? outlook(plan) : problem && explained(problem));
  $("outlook").classList.toggle("bad", Boolean(problem));
  $("outlook").classList.toggle("warns", plan?.warnings.length > 0);
  $("outlook").onclick = () => (problem ? showProblem(problem, true) : $("plan").focus());
  if (problem) showProblem(problem, takesFocus);
  else clearProblem();
}
