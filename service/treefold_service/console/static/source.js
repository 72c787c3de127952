// What the open source holds: its variables, dimensions and coordinates.

import { json, query } from "./api.js";
import { isObject, listed } from "./json-text.js";

const DATE_PARTS = ["month", "season", "year", "dayofyear", "hour", "days_in_month"];

export class Source {
  constructor({ variables = {}, ...facts } = {}) {
    Object.assign(this, facts);
    this.variables = new Map(Object.entries(variables));
  }

  withRole(role) { return [...this.variables.keys()].filter((name) => this.variables.get(name).role === role); }
  get data() { return this.withRole("data"); }
  get coordinates() { return this.withRole("coordinate"); }

  /** The length of each dimension of some variables. */
  sizes(names = this.data) {
    const variables = names.map((name) => this.variables.get(name)).filter(Boolean);
    return new Map(variables.flatMap(({ dims, shape }) => shape.map((size, axis) => [dims?.[axis] ?? `dim_${axis}`, size])));
  }

  unitsOf(name) { return this.variables.get(name)?.attrs.units; }

  /** The dimension that a selection's key cuts. */
  dimOf(key) { return this.variables.get(key)?.dims?.[0] ?? key; }

  /** The coordinate that labels a dimension, if one does. Dates and names say more than bare numbers. */
  labelsOf(dim) {
    const own = this.variables.has(dim) ? dim : undefined;
    if (own && (this.unitsOf(dim) || !/int|float/.test(this.variables.get(dim).dtype))) return own;
    const others = this.coordinates.filter((name) => String(this.variables.get(name).dims) === dim);
    return others.find((name) => this.isTime(name)) ?? own ?? others.find((name) => this.variables.get(name).dtype === "str");
  }

  isTime(name) {
    const variable = this.variables.get(name);
    return Boolean(variable) && (/ since /i.test(variable.attrs.units) || /^datetime/.test(variable.dtype));
  }

  get latitudes() {
    const bounds = [...this.variables.values()].map(({ attrs }) => attrs.bounds);
    const isLatitude = (name) => /^lat(itude)?$|_lat$/i.test(name) || /^degrees?_?n/i.test(this.unitsOf(name));
    return this.coordinates.filter((name) => isLatitude(name) && !bounds.includes(name));
  }

  dateParts(name) { return this.isTime(name) ? DATE_PARTS : []; }
}

/** What to ask the service about a job's source. Inline data has no description, and a list has its first entry's. */
export function addressOf(source) {
  if (typeof source === "string") return addressOf({ uri: source });
  if (!isObject(source)) return null;
  if (typeof source.job === "string") return { job: source.job };
  const { concat, labels, overlap } = source;
  const [uri] = listed(source.uri);
  return uri && typeof uri === "string" ? { uri, concat, overlap, labels: typeof labels === "string" ? labels : undefined } : null;
}

export async function describe(address) {
  if (!address) return new Source();
  if (address.uri) return new Source(await json(`v1/sources?${query(address)}`));
  const { outputs } = await json(`v1/jobs/${encodeURIComponent(address.job)}`);
  const variables = new Map();
  const labelled = new Map(); // Outputs with the same dimensions have the same coordinates.
  for (const [name, output] of Object.entries(outputs)) {
    const isNew = !labelled.has(String(output.dims));
    const { attrs, coords } = isNew ? await json(`.${output.url}/labels`) : { attrs: {}, coords: {} };
    labelled.set(String(output.dims), name);
    variables.set(name, { ...output, attrs, role: "data" });
    for (const [label, { data, text = data, ...coordinate }] of Object.entries(coords)) {
      const ends = coordinate.dims.length === 1 && text.length ? [text[0], text.at(-1)] : undefined;
      variables.set(label, { ...coordinate, ends, shape: [], role: "coordinate" });
    }
  }
  return new Source({ variables: Object.fromEntries(variables), named: true, isResult: true });
}

/** The field of a source that chooses these variables. */
export function pickOf(source, names) {
  if (!source.named || names.length === 0) return {};
  if (source.isResult) return { name: names.at(-1) };
  return names.length === 1 ? { variable: names[0] } : { variables: names };
}

export function picked(source, { variable, variables, name }) {
  if (variables === "*") return source.data;
  return [variables ?? variable ?? name ?? []].flat().map(String);
}
