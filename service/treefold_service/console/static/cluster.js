// The cluster's workers, and the service's health in the header.

import { json, serviceAnswers } from "./api.js";
import { $, el, fill } from "./dom.js";
import { bytes, counted } from "./format.js";

function row(worker) {
  const facts = [counted(worker.threads, "thread"), worker.gpu && "GPU", `${worker.running} running`];
  const limit = worker.memory_limit ? ` of ${bytes(worker.memory_limit)}` : "";
  return el("li", {}, el("div", {},
    worker.address.replace(/^\w+:\/\//, ""),
    el("small", {}, facts.filter(Boolean).join(" · ")),
    el("small", {}, `${bytes(worker.memory)}${limit}`),
    worker.memory_limit > 0 && el("meter", { value: worker.memory, max: worker.memory_limit, "aria-label": "Memory" }),
    worker.problem && el("p", { class: "error" }, worker.problem)));
}

function announce(text, tone) {
  if ($("health").textContent !== text) fill($("health"), el("span", { class: `badge ${tone}` }, text));
}

export async function refreshCluster() {
  try {
    const { workers } = await json("v1/workers");
    const fit = workers.filter((worker) => !worker.problem).length;
    fill($("workers"), workers.length ? workers.map(row) : el("li", {}, el("small", {}, "None has joined. Jobs wait for one.")));
    announce(counted(fit, "worker"), fit ? "good" : "busy");
    serviceAnswers();
  } catch {
    announce("No answer", "bad");
  }
}
