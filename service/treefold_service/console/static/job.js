// One job, followed live to its end.

import { events, json, request } from "./api.js";
import { $, el, fill } from "./dom.js";
import { TONES, bytes, counted, duration } from "./format.js";
import { markJob } from "./history.js";
import { showResult } from "./result.js";

const RECONNECT_MS = 1000;
let shown = null;
let following = new AbortController();
let onChange = () => {};

const isLive = (job) => ["queued", "running"].includes(job.status);

function draw(job) {
  const { done, total } = job.progress;
  if (job.status !== shown?.status) onChange();
  shown = job;
  $("job-title").textContent = job.title;
  fill($("job-status"), el("span", { class: `badge ${TONES[job.status]}` }, job.status));
  $("job-facts").textContent = [
    job.status === "succeeded" ? counted(total, "task") : `${done} of ${counted(total, "task")}`,
    job.status === "succeeded" && job.plan && `${bytes(job.plan.bytes_read)} read`,
    job.started_at && job.finished_at && duration(job.started_at, job.finished_at),
    `job ${job.id}`,
  ].filter(Boolean).join(" · ");
  Object.assign($("progress"), { hidden: !isLive(job), max: Math.max(1, total), value: done });
  $("cancel").hidden = !isLive(job);
  $("delete").hidden = isLive(job);
  $("job-error").textContent = job.status === "failed" ? `${job.error.detail} (${job.error.code})` : "";
  fill($("warnings"), job.warnings.map((warning) => el("li", {}, warning)));
}

async function follow(id, signal) {
  while (!signal.aborted) {
    try {
      for await (const job of events(id, signal)) {
        if (signal.aborted) return;
        draw(job);
        if (!isLive(job)) return showResult(job);
      }
    } catch (problem) {
      if (signal.aborted) return;
      $("job-error").textContent = problem.message;
      if (["not_found", "unauthorized"].includes(problem.code)) return;
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

function clear() {
  following.abort();
  following = new AbortController();
  shown = null;
  showResult(null);
}

export function showJob(job) {
  clear();
  markJob(job.id);
  draw(job);
  $("job").focus({ preventScroll: true });
  $("job").scrollIntoView({ block: "nearest" });
  follow(job.id, following.signal);
}

async function remove() {
  if (!confirm("Delete this job and its results?")) return;
  await request(`v1/jobs/${shown.id}`, { method: "DELETE" });
  clear();
  $("job-title").textContent = "Result";
  $("job-facts").textContent = "The job was deleted.";
  $("delete").hidden = true;
  for (const id of ["job-status", "job-error", "warnings"]) fill($(id));
  onChange();
}

export function startJobView(changed) {
  const report = (problem) => { $("job-error").textContent = problem.message; };
  onChange = changed;
  $("cancel").addEventListener("click", () => json(`v1/jobs/${shown.id}/cancel`, { method: "POST" }).catch(report));
  $("delete").addEventListener("click", () => remove().catch(report));
}
