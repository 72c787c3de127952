// One job: followed live to its end, and the start of further work.

import { IS_BACK, events, json, request } from "./api.js";
import { $, el, fill, reveal } from "./dom.js";
import { TONES, bytes, counted, duration } from "./format.js";
import { markJob } from "./history.js";
import { compactJson, isObject, parseExactly } from "./json-text.js";
import { remarks } from "./plan.js";
import { showResult, shownOutput } from "./result.js";
import { copier } from "./snippets.js";
import { submit } from "./submit.js";

const KEY = "treefold-job";
const RECONNECT_MS = 1000;
let shown = null;
let asked = null;
let following = new AbortController();
let onChange = () => {};

const isLive = (job) => ["queued", "running"].includes(job.status);
const copying = copier(() => compactJson(wholeRequest()), (problem) => report("Nothing was copied.", problem));

/** An action's problem is brought into view, with what follows from it, since the job looks as it did. */
function report(outcome, problem) {
  const words = `${outcome} ${problem.message}`;
  fill($("job-error"), words).scrollIntoView({ block: "nearest" });
  problem.whenBack?.(() => $("job-error").textContent === words && fill($("job-error"), `${outcome} ${IS_BACK}`));
}

const isCut = (value) => typeof value === "object" && value !== null
  && ((isObject(value) && typeof value.omitted === "number") || Object.values(value).some(isCut));

function wholeRequest() {
  if (isCut(asked)) throw new Error("The job's inline data was too large to be shown again. Edit the job, and give the data anew.");
  return asked;
}

function draw(job) {
  const { done, total } = job.progress;
  if (job.status !== shown?.status) onChange();
  shown = job;
  $("job-title").textContent = job.title;
  fill($("job-status"), el("span", { class: `badge ${TONES[job.status]}` }, job.status));
  $("job-facts").textContent = [
    job.status === "succeeded" ? counted(total, "task") : `${done} of ${counted(total, "task")}`,
    job.status === "succeeded" && job.plan && `${bytes(job.plan.bytes_read)} read`,
    job.status === "succeeded" && job.plan.bytes_reused && `${bytes(job.plan.bytes_reused)} reused`,
    job.started_at && job.finished_at && duration(job.started_at, job.finished_at),
  ].filter(Boolean).join(" · ");
  Object.assign($("progress"), { hidden: !isLive(job), max: Math.max(1, total), value: done });
  $("next").hidden = false;
  reveal($("cancel"), isLive(job), $("edit"));
  reveal($("delete"), !isLive(job), $("job"));
  reveal($("as-source"), job.status === "succeeded", $("job"));
  reveal($("refresh"), job.status === "succeeded" && job.refreshable, $("job"));
  $("job-error").textContent = job.status === "failed" ? `${job.error.detail} (${job.error.code})` : "";
  fill($("warnings"), remarks(job.warnings, job.plan.notes));
}

async function follow(id, signal) {
  while (!signal.aborted) {
    try {
      for await (const job of events(id, signal)) {
        if (signal.aborted) return;
        draw(job);
        if (!isLive(job)) return;
      }
    } catch (problem) {
      if (signal.aborted) return;
      fill($("job-error"), problem.message);
      if (["not_found", "unauthorized"].includes(problem.code)) return;
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

function clear(words) {
  following.abort();
  following = new AbortController();
  shown = null;
  sessionStorage.removeItem(KEY);
  showResult(null);
  copying.clear();
  $("job-title").textContent = "Result";
  $("job-facts").textContent = words;
  for (const id of ["next", "cancel", "progress"]) reveal($(id), false, $("job"));
  for (const id of ["job-status", "job-error", "warnings"]) fill($(id));
}

/** With `comesForward`, the job takes the keyboard, and the screen where that is narrow. */
export async function showJob(id, comesForward = true) {
  clear("Loading…");
  const { signal } = following;
  const bringForward = () => {
    if (comesForward && $("job").contains(document.activeElement)) $("job").scrollIntoView({ block: "start" });
  };
  markJob(id);
  if (comesForward) $("job").focus({ preventScroll: true });
  try {
    const text = await (await request(`v1/jobs/${id}`, { signal })).text();
    sessionStorage.setItem(KEY, id);
    asked = parseExactly(text).request;
    fill($("request-part").firstChild, "Request of job ", el("code", {}, id));
    fill($("request"), compactJson(asked));
    draw(JSON.parse(text));
  } catch (problem) {
    if (signal.aborted) return;
    clear(problem.message);
    const { signal: untouched } = following;
    problem.whenBack?.(() => untouched.aborted || showJob(id, false));
    return;
  }
  if (isLive(shown)) {
    bringForward();
    await follow(id, signal);
  }
  if (signal.aborted) return;
  showResult({ ...shown, request: asked });
  bringForward();
}

async function remove() {
  if (!confirm("Delete this job and its results?")) return;
  await request(`v1/jobs/${shown.id}`, { method: "DELETE" });
  clear("The job was deleted.");
  onChange();
}

async function act(button, action) {
  button.ariaBusy = "true";
  try {
    await action();
  } catch (problem) {
    report(`${button.textContent} did not work, so this is still the earlier job.`, problem);
  }
  button.ariaBusy = "false";
}

/** `compose(job, words)` puts a job in the form. */
export function startJobView({ changed, compose }) {
  onChange = changed;
  const actions = {
    cancel: () => json(`v1/jobs/${shown.id}/cancel`, { method: "POST" }),
    delete: remove,
    edit: () => compose(asked, "The form now holds the earlier job."),
    again: async () => void showJob((await submit("v1/jobs", compactJson(wholeRequest()))).id),
    refresh: async () => void showJob((await submit(`v1/jobs/${shown.id}/refresh`)).id),
    "as-source": () => compose({ source: { job: shown.id, name: shownOutput() }, op: "mean" }, "The form now reads the earlier job's result."),
  };
  for (const [id, action] of Object.entries(actions)) $(id).addEventListener("click", () => act($(id), action));
  fill($("job-copy"), copying.view);
  if (sessionStorage.getItem(KEY)) showJob(sessionStorage.getItem(KEY), false);
}
