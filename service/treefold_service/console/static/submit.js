// Starting a job once, however often it is asked for in a hurry.

import { json } from "./api.js";

const REPEAT_MS = 1000;
let last = { request: null, key: null, until: 0 };

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** The same request keeps its key while it is under way, for a moment after, and if no answer came. */
export async function submit(path, body) {
  const request = `${path} ${body}`;
  if (request !== last.request || performance.now() > last.until) last = { request, key: newKey() };
  const attempt = last;
  attempt.until = Infinity;
  try {
    const job = await json(path, { method: "POST", body, key: attempt.key });
    attempt.until = performance.now() + REPEAT_MS;
    return job;
  } catch (problem) {
    if (problem.code !== "unreachable") attempt.until = 0;
    throw problem;
  }
}
