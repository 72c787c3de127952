// The caller's jobs.

import { json } from "./api.js";
import { $, el, latest, refill, reveal } from "./dom.js";
import { TONES, bytes, moment } from "./format.js";

const PAGE = 20;
const loading = latest();
let pages = 1;
let current = null;
let drawn = "";
let onChoice = () => {};

function row(job) {
  const button = { "data-key": job.id, "aria-current": String(job.id === current), onclick: () => onChoice(job.id) };
  return el("li", {}, el("button", button,
    el("span", {}, job.title),
    el("span", { class: "line" },
      el("small", {}, `${moment(job.created_at)} · ${job.id.slice(0, 8)}${job.refreshes ? ` · refreshes ${job.refreshes.slice(0, 8)}` : ""}`),
      el("span", { class: `badge ${TONES[job.status]}` }, job.status))));
}

export async function refreshHistory() {
  const isLatest = loading();
  const jobs = [];
  let cursor = null;
  let storage;
  try {
    for (let page = 0; page < pages && (page === 0 || cursor); page++) {
      const answer = await json(`v1/jobs?${new URLSearchParams({ limit: PAGE, ...(cursor && { cursor }) })}`);
      jobs.push(...answer.jobs);
      ({ next_cursor: cursor, storage } = answer);
    }
  } catch {
    return; // The header says when the service is away. The last list stays meanwhile.
  }
  if (!isLatest()) return;
  const state = `${current} ${jobs.map((job) => job.id + job.status)}`;
  if (state !== drawn) refill($("jobs"), jobs.map(row));
  drawn = state;
  $("storage").textContent = storage.used ? `They and your uploads take ${bytes(storage.used)} of your ${bytes(storage.quota)}.` : "";
  $("no-jobs").hidden = jobs.length > 0;
  reveal($("older"), Boolean(cursor), $("jobs").lastChild?.firstChild ?? $("job"));
}

export function markJob(id) {
  current = id;
}

export function startHistory(chosen) {
  onChoice = chosen;
  $("older").addEventListener("click", () => {
    pages++;
    refreshHistory();
  });
}
