// A job as code. The token is named, never pasted.

import { parse } from "./api.js";

const serviceUrl = () => new URL(".", location.href).href.replace(/\/$/, "");
const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(jobText) {
  return [
    `curl ${shellWord(`${serviceUrl()}/v1/jobs?wait=60`)}`,
    '  -H "Authorization: Bearer $TREEFOLD_TOKEN"',
    "  -H 'Content-Type: application/json'",
    `  --data-raw ${shellWord(jobText)}`,
  ].join(" \\\n");
}

function python(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "string") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (typeof value !== "object") return String(value);
  return `{${Object.entries(value).map(([key, item]) => `${python(key)}: ${python(item)}`).join(", ")}}`;
}

export function asPython(jobText) {
  const argument = ([name, value]) => (/^[a-z_]+$/.test(name) ? `${name}=${python(value)}` : `**${python({ [name]: value })}`);
  return [
    "import treefold",
    "",
    `client = treefold.Client(${python(serviceUrl())})  # The token comes from TREEFOLD_TOKEN.`,
    "result = client.reduce(",
    ...Object.entries(parse(jobText)).map((entry) => `    ${argument(entry)},`),
    ")",
  ].join("\n");
}
