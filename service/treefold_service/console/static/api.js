// Talking to the service. The token lives in this tab's session storage and travels only in a header.

const KEY = "treefold-token";

export const session = {
  get token() { return sessionStorage.getItem(KEY); },
  set token(value) { value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY); },
  onRefused: () => {},
};

export class Problem extends Error {
  constructor({ code, detail, field }) {
    super(detail);
    Object.assign(this, { code, field });
  }
}

export async function request(path, { method = "GET", body, signal } = {}) {
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  if (session.token) headers.Authorization = `Bearer ${session.token.replace(/[^ -~]/g, "?")}`;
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

/** JSON in which a 64-bit integer keeps its digits, which a Number would round. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    if (!context) return `≈${value}`;
    return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
  });
}

export const json = async (path, options) => parse(await (await request(path, options)).text());

export const outputPath = (job, name) => `v1/jobs/${job.id}/outputs/${encodeURIComponent(name)}`;

/** Yield the job at each server-sent event. EventSource cannot send the token, so this reads the stream. */
export async function* events(id, signal) {
  const response = await request(`v1/jobs/${id}/events`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unread + piece.value).split("\n");
    unread = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield parse(line.slice(5));
  }
}
