// What is being written, in the form or as JSON, and the drafts that it replaced. All of it outlives a reload.

import { Problem } from "./api.js";
import { draftOf, jobOf } from "./draft.js";
import { compactJson, oneLine, parseExactly } from "./json-text.js";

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
  earlier = [];

  constructor() {
    const { layout, ...saved } = parseExactly(sessionStorage.getItem(KEY) ?? "{}");
    if (layout === LAYOUT) Object.assign(this, saved);
  }

  /** Returns whether the browser had room. */
  save() {
    try {
      sessionStorage.setItem(KEY, oneLine({ layout: LAYOUT, ...this }));
      return true;
    } catch {
      return false;
    }
  }

  get text() { return this.json ?? compactJson(jobOf(this.draft)); }

  /** The draft that the text spells. The form's own is kept while they agree, since it remembers more. */
  get current() {
    if (this.json === null) return this.draft;
    const job = parsed(this.json);
    const isUnchanged = oneLine(job) === oneLine(jobOf(this.draft));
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
    if (this.json !== null) this.json = compactJson(jobOf(this.draft));
  }

  /** Returns whether there was anything to keep. */
  keep() {
    const isBlank = this.json === null && contents(this.draft) === contents(draftOf(BLANK));
    if (!isBlank) this.earlier = [...this.earlier, oneLine({ draft: this.draft, json: this.json })].slice(-MOST_EARLIER);
    return !isBlank;
  }

  replace(job) {
    this.draft = draftOf(parseExactly(oneLine(job)));
    if (this.json !== null) this.json = compactJson(jobOf(this.draft));
  }

  undo() {
    Object.assign(this, parseExactly(this.earlier.pop()));
  }
}
