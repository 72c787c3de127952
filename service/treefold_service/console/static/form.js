// The form, drawn from a draft and from what its source holds.

import { chip, disclosure, linkButton, otherFields, place, textField } from "./controls.js";
import { el } from "./dom.js";
import { addStep, freeName, hasSteps, locationOf, put, setLocation } from "./draft.js";
import { selectionFields, stepView } from "./form-step.js";
import { counted } from "./format.js";
import { isObject, listed } from "./json-text.js";
import { pickOf, picked } from "./source.js";
import { NAMES, SOURCE, VALUE, quoted } from "./spelling.js";

const FUNCTIONS = `abs sqrt exp log log10 hypot sin cos tan arcsin arccos arctan arctan2 radians degrees floor ceil round
  sign clip minimum maximum where isin isnull notnull fillna`.split(/\s+/);

/** The dimensions that a step's keys make. */
const groupDims = ({ fields }) => listed(fields.groupby).map((key) => {
  const name = key?.as ?? /(\w+)$/.exec(key?.by ?? key)?.[1];
  return name && key.bins && !key.as ? `${name}_bins` : name;
}).filter(Boolean);

/** `redraw(key)` draws the form again, and `keep(words)` saves the draft before a part of it goes. */
export class Form {
  constructor({ draft, source, ops, redraw, keep }) {
    Object.assign(this, { draft, source, ops, redraw, keep });
  }

  get sourceSizes() {
    const usesPick = !hasSteps(this.draft) && this.draft.steps[0].fields.of === undefined;
    const names = usesPick ? picked(this.source, this.draft.pick) : [];
    return this.source.sizes(names.length ? names : undefined);
  }

  /** The dimensions that a step may have, with their lengths where those are known. */
  sizes(step) {
    const made = this.draft.steps.filter((other) => other !== step).flatMap(groupDims);
    const sizes = this.sourceSizes;
    return new Map([...sizes, ...made.filter((dim) => !sizes.has(dim)).map((dim) => [dim, undefined])]);
  }

  /** Changes when the form would offer something else. */
  get offer() { return JSON.stringify(this.draft.steps.map((step) => [...this.sizes(step)])); }

  /** Pairs of a name and a word about it, with the likeliest for the purpose first. */
  names(step, purpose) {
    const { source, draft } = this;
    const about = (name) => {
      const { long_name: title, units } = source.variables.get(name).attrs;
      return [title, !source.isTime(name) && units].filter(Boolean).join(", ");
    };
    const [data, coordinates] = [source.data, source.coordinates].map((names) => names.map((name) => [quoted(name), about(name)]));
    const parts = source.coordinates.flatMap((name) => source.dateParts(name).map((part) => [`${quoted(name)}.${part}`, ""]));
    const steps = draft.steps.filter((other) => other !== step).flatMap(({ name, fields }) => {
      const ops = listed(fields.op).map((op) => op?.as ?? op?.name ?? op);
      return ops.length > 1 ? ops.map((op) => [`${quoted(name)}.${op}`, "step"]) : [[quoted(name), "step"]];
    });
    const inputs = Object.keys(draft.job.inputs ?? {}).map((name) => [quoted(name), "input"]);
    const arrays = [...steps, ...data, ...inputs];
    if (purpose === "keys") return [...parts, ...coordinates, ...arrays];
    const areas = purpose === "weights" ? source.latitudes.map((name) => [`cos(radians(${quoted(name)}))`, "area"]) : [];
    return [...areas, ...arrays, ...coordinates, ...parts, ...FUNCTIONS.map((name) => [`${name}(`, "function"])];
  }

  removeStep(step) {
    this.keep(`The step ${step.name} was removed.`);
    this.draft.steps.splice(this.draft.steps.indexOf(step), 1);
    this.redraw("add-step");
  }

  view() {
    const { draft, source } = this;
    const add = () => {
      addStep(draft, [...source.variables.keys()]);
      this.redraw(`step${draft.steps.length - 1}.of.0`);
    };
    return [
      this.sourceFields(),
      !hasSteps(draft) && this.variableChips(),
      this.jobFields(),
      draft.steps.map((step, position) => stepView(this, step, position)),
      el("p", { class: "bar" }, linkButton("Add a step", "add-step", add), this.refreshableField()),
    ];
  }

  refreshableField() {
    const { job } = this.draft;
    const oninput = ({ target }) => put(job, "refreshable", target.checked || undefined);
    const box = el("input", { type: "checkbox", "data-key": "refreshable", checked: job.refreshable === true, oninput });
    return el("label", { class: "check", title: "Keep its states, so that Refresh reads only what has changed" }, box, " Refreshable");
  }

  sourceFields() {
    const { draft, source } = this;
    const given = isObject(draft.job.source) ? draft.job.source : {};
    const joinField = (label, name, placeholder) => {
      const set = (value) => {
        if (!isObject(draft.job.source)) draft.job.source = { uri: draft.job.source ?? "" };
        put(draft.job.source, name, value);
      };
      return textField(label, { key: name, field: `source.${name}`, value: given[name], set, spelling: VALUE, placeholder });
    };
    const isJoined = typeof locationOf(draft) !== "object" && (source.files > 1 || "concat" in given || "labels" in given);
    const files = source.files > 1 && counted(source.files, "file");
    const joined = source.concat && `joined along ${source.concat} (${source.sizes().get(source.concat)})`;
    const note = source.problem ? `${files || "1 file"}. The sizes shown are the first file's. ${source.problem}` : files && `${files}, ${joined}`;
    const file = { value: locationOf(draft), set: (location) => setLocation(draft, location), spelling: SOURCE };
    return [
      textField("File", { key: "file", field: "source", placeholder: "Pick one under Data, or type a path or a glob", ...file }),
      isJoined && el("div", { class: "pair" }, joinField("Join along", "concat", source.concat), joinField("Dates in the names", "labels", "%Y%m%d")),
      el("p", { id: "source-note", class: "hint" }, note || null),
    ];
  }

  variableChips() {
    const { draft, source } = this;
    const chosen = picked(source, draft.pick);
    const names = [...new Set([...(source.named ? source.data : []), ...chosen])];
    const variableChip = (name) => {
      const toggle = (isOn) => {
        draft.pick = pickOf({ ...source, named: true }, isOn ? [...chosen, name] : chosen.filter((other) => other !== name));
        this.redraw();
      };
      return chip(name, { key: `variable.${name}`, checked: chosen.includes(name), toggle });
    };
    return names.length > 0 && el("fieldset", { id: "picks", "data-field": "source.variable source.variables source.name" },
      el("legend", {}, "Variables", el("span", {}, " (the expression below is used instead)")), el("div", { class: "chips" }, names.map(variableChip)));
  }

  /** What applies to every step. */
  jobFields() {
    const { draft } = this;
    const { job } = draft;
    const isMap = (name) => ["sel", "isel", "inputs"].includes(name) && isObject(job[name]);
    const isTicked = (name) => name === "refreshable" && job[name] === true;
    const hasOutputs = hasSteps(draft);
    const others = otherFields(job, (name) => name === "source" || isTicked(name) || isMap(name) || (name === "outputs" && hasOutputs), "job");
    const startsOpen = Object.keys(job).some((name) => !["source", "outputs", "refreshable"].includes(name)) || undefined;
    const outputs = { key: "outputs", field: "outputs", spelling: NAMES, placeholder: "The steps that no other uses" };
    return disclosure(hasOutputs ? "Selection, further inputs and outputs" : "Selection and further inputs", { key: "job.more", memory: draft, startsOpen },
      selectionFields(this, job, this.sourceSizes, "job"),
      (job.inputs === undefined || isMap("inputs")) && this.inputFields(),
      hasOutputs && textField("Outputs", { ...outputs, ...place(job, "outputs") }),
      others);
  }

  inputFields() {
    const { draft } = this;
    draft.inputs ??= Object.entries(draft.job.inputs ?? {});
    const rows = draft.inputs;
    const setter = (row, column) => (value) => {
      row[column] = value ?? "";
      put(draft.job, "inputs", Object.fromEntries(rows.filter(([, source]) => source)));
    };
    const fields = (row, position) => el("div", { class: "pair" },
      textField("Input's name", { key: `input.${position}.name`, value: row[0] || undefined, set: setter(row, 0) }),
      textField("Its file", { key: `input.${position}.file`, value: row[1] || undefined, set: setter(row, 1), spelling: SOURCE }));
    const add = () => {
      rows.push([freeName("other", rows.map(([name]) => name)), ""]);
      this.redraw(`input.${rows.length - 1}.file`);
    };
    return el("div", { class: "field", "data-field": "inputs" }, rows.map(fields), linkButton("Add an input", "add-input", add));
  }
}
