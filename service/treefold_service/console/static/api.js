// Talking to the service. The token lives in this tab's session storage and travels only in a header.

const KEY = "treefold-token";
const OWNER = "treefold-owner";
const AWAY = ["unreachable", "unavailable", "bad_response"];
const retries = [];

export const session = {
  get token() { return sessionStorage.getItem(KEY); },
  set token(value) { value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY); },
  onRefused: () => {},

  /** Once the service has taken the token: what the tab kept under another is not this caller's. */
  claim() {
    const { token } = this;
    if (sessionStorage.getItem(OWNER) !== String(token)) sessionStorage.clear();
    sessionStorage.setItem(OWNER, token);
    this.token = token;
  },
};

export class Problem extends Error {
  constructor({ code, detail, field }) {
    super(detail);
    Object.assign(this, { code, field });
  }

  /** If the service was only away, `retry` is called once it answers, so that no stale message stays. */
  whenBack(retry) {
    if (AWAY.includes(this.code)) retries.push(retry);
  }
}

export const IS_BACK = "The service was away, and is back. Try again.";

export function serviceAnswers() {
  for (const retry of retries.splice(0)) retry();
}

export async function request(path, { method = "GET", body, key, signal } = {}) {
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  if (session.token) headers.Authorization = `Bearer ${session.token.replace(/[^ -~]/g, "?")}`;
  if (key) headers["Idempotency-Key"] = key;
  let response;
  try {
    response = await fetch(path, { method, body, headers, signal });
  } catch {
    throw new Problem({ code: "unreachable", detail: "The service does not answer." });
  }
  if (response.ok) return response;
  const fallback = { code: "bad_response", detail: `The server answered ${response.status}.` };
  const problem = new Problem(await response.json().catch(() => fallback));
  if (response.status === 401) session.onRefused(problem);
  throw problem;
}

export const json = async (path, options) => (await request(path, options)).json();

/** A query, without the parameters that have no value. */
export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));

export const outputPath = (job, name) => `v1/jobs/${job.id}/outputs/${encodeURIComponent(name)}`;

/** Yield the job at each server-sent event. EventSource cannot send the token, so this reads the stream. */
export async function* events(id, signal) {
  const response = await request(`v1/jobs/${id}/events`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unread + piece.value).split("\n");
    unread = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
