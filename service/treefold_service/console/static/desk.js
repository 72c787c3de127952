// What is being written, in the form or as JSON, and the drafts that it replaced. All of it outlives a reload.

import { Problem } from "./api.js";
import { draftOf, jobOf } from "./draft.js";
import { compactJson, oneLine, parseExactly } from "./json-text.js";
import { Source } from "./source.js";

const KEY = "treefold-draft";
const LAYOUT = 1;
const MOST_EARLIER = 20;

export const BLANK = { op: "mean" };

const stringCount = (text) => text.match(/"(?:[^"\\]|\\.)*"/g)?.length;

function parsed(text) {
  let job;
  try {
    job = parseExactly(text);
  } catch (error) {
    throw new Problem({ detail: `This is not JSON yet: ${error.message}` });
  }
  // Parsing keeps only the last of a repeated key.
  if (stringCount(oneLine(job)) !== stringCount(text)) throw new Problem({ detail: "A key appears twice in one object. Keep one." });
  return job;
}

const contents = ({ job, steps }) => oneLine([job, steps.map(({ fields }) => fields)]);

export class Desk {
  draft = draftOf(BLANK);
  /** The job's text while it is edited as JSON, or else null. */
  json = null;
  /** A ring, so that going back loses nothing: what was left that way is at its start. */
  earlier = [];
  undone = 0;
  /** The last source that could be opened. A mistyped path leaves it, and so the form, as it was. */
  source = new Source();

  restore() {
    const { layout, ...saved } = parseExactly(sessionStorage.getItem(KEY) ?? "{}");
    if (layout === LAYOUT) Object.assign(this, saved);
  }

  /** Returns whether the browser had room. */
  save() {
    try {
      sessionStorage.setItem(KEY, oneLine({ layout: LAYOUT, ...this, source: undefined }));
      return true;
    } catch {
      return false;
    }
  }

  get job() { return jobOf(this.draft, this.source); }
  get text() { return this.json ?? compactJson(this.job); }

  /** The draft that the text spells. The form's own is kept while they agree, since it remembers more. */
  get current() {
    if (this.json === null) return this.draft;
    const job = parsed(this.json);
    const isUnchanged = oneLine(job) === oneLine(this.job);
    return isUnchanged ? this.draft : draftOf(job);
  }

  get lastReadable() {
    try {
      return this.current;
    } catch {
      return this.draft;
    }
  }

  showAsJson(isOn) {
    this.draft = this.current;
    this.json = isOn ? this.text : null;
  }

  edit(change) {
    this.draft = this.current;
    change(this.draft);
    if (this.json !== null) this.json = compactJson(this.job);
  }

  /** The present draft as a list of one, or of none if it is blank. */
  get copies() {
    const isBlank = this.json === null && contents(this.draft) === contents(draftOf(BLANK));
    return isBlank ? [] : [oneLine({ draft: this.draft, json: this.json })];
  }

  /** Returns whether there was anything to keep. */
  keep() {
    const { copies } = this;
    const later = this.earlier.splice(0, this.undone);
    this.earlier = [...this.earlier, ...later, ...copies].slice(-MOST_EARLIER);
    this.undone = 0;
    return copies.length > 0;
  }

  replace(job, chosen) {
    this.draft = draftOf(parseExactly(oneLine(job)));
    this.draft.chosen ??= chosen;
    // A graph, as xarray writes it, has nothing that the form could show.
    if (this.json !== null || job.graph) this.json = compactJson(this.job);
  }

  undo() {
    const { copies } = this;
    Object.assign(this, parseExactly(this.earlier.pop()));
    this.earlier.unshift(...copies);
    this.undone = Math.min(this.earlier.length, this.undone + copies.length);
  }

  redo() {
    const { copies } = this;
    Object.assign(this, parseExactly(this.earlier.shift()));
    this.earlier.push(...copies);
    this.undone--;
  }
}
