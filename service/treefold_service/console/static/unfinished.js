// What is half typed in the form, and would otherwise run as a job that nobody meant.

import { Problem } from "./api.js";
import { hasSteps } from "./draft.js";
import { modeOf } from "./form-extent.js";
import { lackOfMove } from "./form-move.js";
import { operandCount } from "./form-ops.js";
import { isObject, listed } from "./json-text.js";

function lack(step, draft, ops) {
  const { fields } = step;
  const { size } = fields.window ?? {};
  if (isObject(size) && Object.keys(size).length === 0) return ["window", "Give a size along at least one dimension."];
  if (modeOf(step) === "scan" && !fields.scan) return ["scan", "Choose the dimension to run along."];
  const unnamed = listed(fields.groupby).findIndex((key) => key?.shapes === "");
  if (unnamed >= 0) return [`groupby.${unnamed}.shapes`, "Give the file of the shapes, or remove them."];
  const operands = Math.max(1, listed(fields.of ?? draft.job.source).length);
  const count = operandCount({ ops }, fields);
  return operands < count ? [`of.${operands}`, `What is ticked under Compute takes ${count} operands. Type the next.`] : null;
}

export function refuseUnfinished(draft, ops) {
  for (const step of draft.steps) {
    const [field, detail] = lackOfMove(draft, step) ?? lack(step, draft, ops) ?? [];
    if (field) throw new Problem({ detail, field: hasSteps(draft) ? `steps.${step.name}.${field}` : field });
  }
  const names = (draft.inputs ?? []).map(([name]) => name);
  const repeated = names.find((name, place) => names.indexOf(name) < place);
  if (repeated) throw new Problem({ detail: `Two inputs are named '${repeated}'. Rename one.`, field: "inputs" });
}
