// A job as code. The token is named, never pasted.

import { el, fill } from "./dom.js";
import { fileStem } from "./downloads.js";
import { Literal, parseExactly } from "./json-text.js";

const serviceUrl = () => new URL(".", location.href).href.replace(/\/$/, "");
const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function asCurl(jobText) {
  const jobs = shellWord(`${serviceUrl()}/v1/jobs`);
  const curl = 'curl -sS -H "Authorization: Bearer $TREEFOLD_TOKEN"';
  return [
    `job=$(${curl} ${jobs}'?wait=3600' \\`,
    `  -H 'Content-Type: application/json' --data-raw ${shellWord(jobText)})`,
    `printf '%s\\n' "$job"`,
    `id=$(printf %s "$job" | grep -Eo '"id": ?"[0-9a-f]{32}' | cut -d'"' -f4)`,
    `${curl} --fail -o ${shellWord(`./${fileStem(parseExactly(jobText))}_`)}"$id.nc" ${jobs}"/$id/outputs?format=nc"`,
  ].join("\n");
}

/** No line of JSON can be the word that ends the document. */
const asCommand = (jobText) => `treefold submit - --url ${shellWord(serviceUrl())} <<'JOB'\n${jobText}\nJOB`;

function python(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "string") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (typeof value !== "object" || value instanceof Literal) return String(value);
  return `{${Object.entries(value).map(([key, item]) => `${python(key)}: ${python(item)}`).join(", ")}}`;
}

function asPython(jobText) {
  const argument = ([name, value]) => (/^[a-z_]+$/.test(name) ? `${name}=${python(value)}` : `**${python({ [name]: value })}`);
  return [
    "import treefold",
    "",
    `client = treefold.Client(${python(serviceUrl())})  # The token comes from TREEFOLD_TOKEN.`,
    "result = client.reduce(",
    ...Object.entries(parseExactly(jobText)).map((entry) => `    ${argument(entry)},`),
    ").to_xarray()",
    "print(result)",
  ].join("\n");
}

const WRITERS = { curl: asCurl, command: asCommand, Python: asPython };

/** Buttons that copy `jobText()` as code, and show it. `report` gets what stops them. */
export function copier(jobText, report) {
  const note = el("p", { class: "hint", role: "status" });
  const snippet = el("pre", { class: "snippet", tabindex: 0, hidden: true });
  async function copy(language) {
    try {
      const text = jobText();
      parseExactly(text);
      snippet.textContent = WRITERS[language](text);
    } catch (problem) {
      return report(problem);
    }
    snippet.hidden = false;
    try {
      await navigator.clipboard.writeText(snippet.textContent);
      note.textContent = `Copied as ${language}.`;
    } catch {
      // Browsers keep the clipboard from pages that come over plain HTTP from another machine.
      getSelection().selectAllChildren(snippet);
      note.textContent = "Selected below, ready to copy.";
    }
  }
  const button = (language) => el("button", { "aria-label": `Copy as ${language}`, onclick: () => copy(language) }, language);
  const clear = () => {
    fill(note);
    snippet.hidden = true;
  };
  return { view: [el("div", { class: "actions small copy" }, "Copy as", Object.keys(WRITERS).map(button)), note, snippet], clear };
}
