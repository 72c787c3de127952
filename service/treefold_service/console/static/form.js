// The form, drawn from a draft and from what its source holds.

import { disclosure, linkButton, otherFields, place, textField } from "./controls.js";
import { el } from "./dom.js";
import { addStep, freeName, hasExpression, hasSteps, put, putIn, split } from "./draft.js";
import { expressionsOf, namesIn } from "./expressions.js";
import { addMove, moveOf, movedDims } from "./form-move.js";
import { convertible, sourceFields } from "./form-source.js";
import { selectionFields, stepView } from "./form-step.js";
import { isObject, listed } from "./json-text.js";
import { picked } from "./source.js";
import { NAMES, SOURCE, quoted } from "./spelling.js";
import { handedDown, handingNote } from "./step-selections.js";
import { LABELS } from "./wording.js";

const FUNCTIONS = `abs sqrt exp log log10 hypot sin cos tan arcsin arccos arctan arctan2 radians degrees floor ceil round
  cell_area sign clip minimum maximum where isin isnull notnull fillna`.split(/\s+/);

/** The dimensions that a step's keys make. */
const groupDims = ({ fields }) => listed(fields.groupby).map((key) => {
  const name = key?.as ?? (key?.shapes === undefined ? undefined : "shape") ?? /(\w+)$/.exec(key?.by ?? key)?.[1];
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
    const made = this.draft.steps.filter((other) => other !== step).flatMap((other) => [...groupDims(other), ...movedDims(this.draft, other)]);
    const sizes = this.sourceSizes;
    return new Map([...sizes, ...made.filter((dim) => !sizes.has(dim)).map((dim) => [dim, undefined])]);
  }

  /** What became of the job's selection, in words: for the job, or as far as it concerns one step. */
  selectionNotes(step) {
    return handedDown(this.draft, this.source).filter(({ owners }) => !step || owners.includes(step)).map(handingNote);
  }

  /** Changes when the form would offer something else. */
  get offer() {
    const { steps, inputs } = this.draft;
    return JSON.stringify([steps.map((step) => [...this.sizes(step)]), inputs?.map(([name]) => name), convertible(this), this.selectionNotes()]);
  }

  takenNames() {
    const { source, draft } = this;
    const targets = draft.steps.flatMap((step) => moveOf(draft, step)?.target ?? []);
    return [...source.variables.keys(), ...draft.steps.map(({ name }) => name), ...Object.keys(draft.job.inputs ?? {}), ...targets];
  }

  described(name) {
    const { long_name: title, units } = this.source.variables.get(name).attrs;
    return [quoted(name), [title, !this.source.isTime(name) && units].filter(Boolean).join(", ")];
  }

  /** The other steps, the variables and the inputs, each with a word about it. */
  arrayNames(step) {
    const { source, draft } = this;
    const steps = draft.steps.filter((other) => other !== step).flatMap(({ name, fields }) => {
      const ops = listed(fields.op).map((op) => op?.as ?? op?.name ?? op);
      return ops.length > 1 ? ops.map((op) => [`${quoted(name)}.${op}`, "step"]) : [[quoted(name), "step"]];
    });
    const inputs = Object.keys(draft.job.inputs ?? {}).map((name) => [quoted(name), "input"]);
    return [...steps, ...source.data.map((name) => this.described(name)), ...inputs];
  }

  /** Pairs of a name and a word about it, with the likeliest for the purpose first. */
  names(step, purpose) {
    const { source } = this;
    const coordinates = source.coordinates.map((name) => this.described(name));
    const parts = source.coordinates.flatMap((name) => source.dateParts(name).map((part) => [`${quoted(name)}.${part}`, ""]));
    const arrays = this.arrayNames(step);
    if (purpose === "keys") return [...parts, ...coordinates, ...arrays];
    const areas = purpose === "weights" ? source.latitudes.map((name) => [`cos(radians(${quoted(name)}))`, "area"]) : [];
    return [...areas, ...arrays, ...coordinates, ...parts, ...FUNCTIONS.map((name) => [`${name}(`, "function"])];
  }

  removeStep(step) {
    this.keep(`The step ${step.name} was removed.`);
    const { draft } = this;
    const target = moveOf(draft, step)?.target;
    draft.steps.splice(draft.steps.indexOf(step), 1);
    const used = namesIn(draft.steps.flatMap(({ fields }) => expressionsOf(fields)));
    if (target && !used.includes(target)) putIn(draft.job, "inputs", target, undefined);
    this.redraw("add-step");
  }

  view() {
    const { draft, source } = this;
    const add = () => {
      addStep(draft, picked(source, draft.pick), [...source.variables.keys()]);
      this.redraw(`step${draft.steps.length - 1}.of.0`);
    };
    const move = (kind) => () => {
      this.keep("A step was added.");
      addMove(this, kind, picked(source, draft.pick));
      this.redraw(`step${draft.steps.length - 1}.target`);
    };
    const hasArray = hasExpression(draft) || picked(source, draft.pick).length > 0;
    return [
      sourceFields(this),
      this.jobFields(),
      draft.steps.map((step, position) => stepView(this, step, position)),
      el("p", { class: "bar" }, linkButton("Add a step", "add-step", add),
        hasArray && [linkButton("Regrid", "add-grid", move("grid")), linkButton("Take at points", "add-points", move("points"))],
        this.refreshableField()),
    ];
  }

  refreshableField() {
    const { job } = this.draft;
    const oninput = ({ target }) => put(job, "refreshable", target.checked || undefined);
    const box = el("input", { type: "checkbox", "data-key": "refreshable", checked: job.refreshable === true, oninput });
    return el("label", { class: "check", title: "Keep its states, so that Refresh reads only what has changed" }, box, " Refreshable");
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
      selectionFields(this, null, "job"),
      (job.inputs === undefined || isMap("inputs")) && this.inputFields(),
      hasOutputs && textField(LABELS.outputs, { ...outputs, ...place(job, "outputs") }),
      others);
  }

  inputFields() {
    const { draft } = this;
    // A move's input is typed in its step.
    const ofMoves = () => split(draft.job.inputs ?? {}, draft.steps.map((step) => moveOf(draft, step)?.target));
    draft.inputs ??= Object.entries(ofMoves()[1]);
    const rows = draft.inputs;
    const setter = (row, column) => (value) => {
      row[column] = value ?? "";
      put(draft.job, "inputs", { ...ofMoves()[0], ...Object.fromEntries(rows.filter(([, source]) => source)) });
    };
    const fields = (row, position) => el("div", { class: "pair" },
      textField("Input's name", { key: `input.${position}.name`, value: row[0] || undefined, set: setter(row, 0) }),
      textField("Its file", { key: `input.${position}.file`, field: `inputs.${row[0]}`, value: row[1] || undefined, set: setter(row, 1), spelling: SOURCE }));
    const add = () => {
      rows.push([freeName("other", rows.map(([name]) => name)), ""]);
      this.redraw(`input.${rows.length - 1}.file`);
    };
    return el("div", { class: "field", "data-field": "inputs" }, rows.map(fields), linkButton("Add an input", "add-input", add));
  }
}
