// A job's selection cuts its source before any step, so a base period could never reach outside it.
// Where a step selects along the same dimension, the form hands the job's selection to the other steps instead.

import { expressionsOf, namesIn } from "./expressions.js";
import { isObject } from "./json-text.js";

/** Triples of `sel` or `isel`, a dimension or a coordinate, and what is selected. */
export const selectionsOf = (fields) =>
  ["sel", "isel"].flatMap((by) => (isObject(fields[by]) ? Object.entries(fields[by]).map((entry) => [by, ...entry]) : []));

function readsAlong(dim, { fields }, { job }, source) {
  const isAlong = (name) => name === dim || source.variables.get(name)?.dims?.includes(dim) || Object.hasOwn(job.inputs ?? {}, name);
  // Beside `of`, a coordinate is that of the step's own value.
  const beside = namesIn(expressionsOf(fields)).filter((name) => name !== dim && !source.coordinates.includes(name));
  return [...namesIn(fields.of), ...beside].some(isAlong);
}

/** The steps that use any of these, however indirectly. */
function usersOf(used, steps) {
  const users = new Set();
  const visit = ({ name }) => {
    for (const step of steps) {
      if (users.has(step) || !namesIn(expressionsOf(step.fields)).includes(name)) continue;
      users.add(step);
      visit(step);
    }
  };
  used.forEach(visit);
  return [...users];
}

/** Each of the job's selections that is handed down: the `owners` have their own, and the `heirs` get it. */
export function handedDown(draft, source) {
  if (draft.keepsSelections) return [];
  return selectionsOf(draft.job).flatMap(([by, key, value]) => {
    const dim = source.dimOf(key);
    const selects = ({ fields }) => selectionsOf(fields).some(([, other]) => source.dimOf(other) === dim);
    const readers = draft.steps.filter((step) => readsAlong(dim, step, draft, source));
    const [owners, heirs] = [readers.filter(selects), readers.filter((step) => !selects(step))];
    // A later step would be cut short unseen, or meet the source at two lengths. The service says so if it stays the job's.
    const isSafe = !usersOf(heirs, draft.steps).some((step) => selects(step) || readers.includes(step));
    return owners.length && heirs.length && isSafe ? [{ by, key, value, owners, heirs }] : [];
  });
}

export function handingNote({ key, owners, heirs }) {
  const names = (steps) => steps.map(({ name }) => name).join(", ");
  return `The job's selection of ${key} applies to ${names(heirs)}, and not to ${names(owners)}, which has its own.`;
}
