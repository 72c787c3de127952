// Which variable a job is about. What was chosen changes only by another choice.

import { hasExpression, hasSteps } from "./draft.js";
import { changeExpressions, namesIn, renamed } from "./expressions.js";
import { fitUnits } from "./location.js";
import { pickOf, picked } from "./source.js";
import { quoted } from "./spelling.js";

const AWAITS_OPERAND = /([-+*/%&|^~<>=(,]|\b(and|or|not))$/;

export function choose(draft, source, names) {
  draft.chosen = names.length ? names : undefined;
  draft.pick = pickOf(source, names);
}

/** After a change of files. The first variable stands in until one is chosen, and where there is no other. */
export function fitToSource(draft, source) {
  if (source.variables.size === 0) return;
  fitUnits(draft, (name) => source.variables.has(name));
  if (draft.pick.variables === "*" && source.named && !source.isResult) return;
  const wanted = draft.chosen ?? picked(source, draft.pick);
  const isThere = wanted.length > 0 && wanted.every((name) => source.variables.has(name));
  draft.pick = pickOf(source, isThere || (draft.chosen && source.data.length > 1) ? wanted : source.data.slice(0, 1));
}

/** Why the ticked variable is not one that was chosen. */
export function standInNote({ chosen, pick }, source) {
  const [first] = picked(source, pick);
  if (first === undefined || pick.variables || chosen?.join() === first) return null;
  if (chosen) return `There is no ${chosen.filter((name) => name !== first).join(" or ")} here, so the only variable is ticked.`;
  return source.data.length > 1 ? "The first is ticked until you choose." : null;
}

/** The variables that the job reduces. Those of the last file count too, so that they can be replaced. */
export function subjectsOf(draft, source) {
  if (!hasExpression(draft)) return picked(source, draft.pick);
  const isVariable = (name) => source.data.includes(name) || draft.chosen?.includes(name);
  return namesIn(draft.steps.flatMap(({ fields }) => fields.of ?? [])).filter(isVariable);
}

/** Returns whether an expression was waiting for a name. */
function complete(draft, name) {
  for (const { fields } of draft.steps) {
    const field = ["of", "where", "weights"].find((each) => typeof fields[each] === "string" && AWAITS_OPERAND.test(fields[each]));
    if (field) fields[field] += `${fields[field].endsWith("(") ? "" : " "}${quoted(name)}`;
    else if (hasSteps(draft) && fields.of === undefined) fields.of = quoted(name);
    else continue;
    return true;
  }
  return false;
}

/** A click under Data. `keep(words)` saves the draft before it is rewritten. Returns why nothing could be done. */
export function turnTo(draft, source, name, keep) {
  if (complete(draft, name)) return null;
  const subjects = hasExpression(draft) ? subjectsOf(draft, source) : [name];
  if (subjects.length !== 1) return `The job is not about one variable, so nothing was changed. Type ${quoted(name)} where it belongs.`;
  const [old] = subjects;
  if (old !== name) {
    keep(`${name} took the place of ${old} throughout.`);
    for (const { fields, spare } of draft.steps) {
      for (const part of [fields, spare]) changeExpressions(part, (text) => renamed(text, old, name));
      delete spare.keys;
    }
  }
  choose(draft, source, [name]);
  return null;
}
