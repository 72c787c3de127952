// A draft's files, and the options for reading them. Options stay with what they were typed for.

import { hasExpression, put, split, takePick } from "./draft.js";
import { isObject, oneLine } from "./json-text.js";

const isStored = (source) => isObject(source) && "uri" in source;

export const readsFiles = ({ job: { source } }) => typeof source === "string" || isStored(source);
export const optionsOf = ({ job: { source } }) => (isStored(source) ? split(source, ["uri"])[1] : {});

/** The source as its field shows it. */
export function locationOf({ job: { source } }) {
  if (!isStored(source)) return source;
  return typeof source.uri === "string" ? source.uri || undefined : { uri: source.uri };
}

export function setOption(draft, name, value) {
  const { job } = draft;
  const source = isObject(job.source) ? { ...job.source } : { uri: job.source ?? "" };
  put(source, name, value);
  job.source = Object.keys(source).length === 1 && typeof source.uri === "string" ? source.uri : source;
}

/** The conversions of variables that do not pass `fits` are set aside, until they do. */
export function fitUnits(draft, fits) {
  const { units = {} } = optionsOf(draft);
  if (!isObject(units)) return;
  const all = { ...draft.unitsAside, ...units };
  const [kept, aside] = split(all, readsFiles(draft) ? Object.keys(all).filter(fits) : []);
  draft.unitsAside = aside;
  if (readsFiles(draft)) setOption(draft, "units", kept);
}

/** The last files' options are set aside, and come back with them. */
export function setLocation(draft, location) {
  const aside = (draft.optionsAside ??= {});
  const place = () => oneLine(locationOf(draft) ?? null);
  fitUnits(draft, () => false);
  put(aside, place(), optionsOf(draft));
  put(draft.job, "source", location);
  if (!hasExpression(draft)) takePick(draft);
  const restored = Object.keys(optionsOf(draft)).length ? {} : aside[place()];
  delete aside[place()];
  for (const [name, value] of Object.entries(restored ?? {})) setOption(draft, name, value);
  fitUnits(draft, () => true);
}
