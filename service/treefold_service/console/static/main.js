// Signing in, and joining the console's parts.

import { json, session } from "./api.js";
import { refreshCluster } from "./cluster.js";
import { chooseFile, load, startComposer } from "./composer.js";
import { $ } from "./dom.js";
import { startFiles } from "./files.js";
import { refreshHistory, startHistory } from "./history.js";
import { showJob, startJobView } from "./job.js";

const REFRESH_MS = 3000;

/** A fragment is never sent to a server. It is also dropped at once, to keep it out of history. */
function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  session.token = token;
  history.replaceState(null, "", location.pathname);
  return true;
}

function askForToken(message) {
  $("console").hidden = $("sign-out").hidden = true;
  $("sign-in").hidden = false;
  $("token-error").textContent = message;
  $("token").focus();
}

async function refreshForEver() {
  if (!document.hidden && !$("console").hidden) await Promise.all([refreshHistory(), refreshCluster()]);
  setTimeout(refreshForEver, REFRESH_MS);
}

async function start() {
  let ops;
  try {
    ops = await json("v1/ops");
  } catch (problem) {
    askForToken(problem.code === "unauthorized" && !session.token ? "" : problem.message);
    if (problem.code === "unreachable") setTimeout(start, REFRESH_MS);
    return;
  }
  session.claim();
  session.onRefused = (problem) => askForToken(problem.message);
  $("sign-in").hidden = true;
  $("console").hidden = false;
  $("sign-out").hidden = !session.token;
  startJobView({ changed: refreshHistory, compose: load });
  startHistory(showJob);
  startComposer(ops.ops, showJob);
  startFiles(chooseFile);
  refreshForEver();
}

/** A double click's second half would land on whatever the first put under the pointer. */
function ignoreSecondClick(event) {
  if (event.detail > 1 && event.target.closest("button:not(.repeats)")) event.stopPropagation();
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  session.token = $("token").value.trim();
  location.reload();
});
$("sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());

takeTokenFromLink();
start();
