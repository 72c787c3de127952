// The API page: the service's OpenAPI document, drawn for people.

import { $, el, fill } from "./dom.js";
import { compactJson } from "./json-text.js";

const LIMITS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", default: "default" };

/** Paragraphs, with `code` in backticks. */
const prose = (text = "") => text.split(/\n\s*\n/).filter(Boolean).map((paragraph) =>
  el("p", {}, paragraph.split("`").map((piece, k) => (k % 2 ? el("code", {}, piece) : piece))));

function typeOf(schema = {}) {
  const choices = schema.anyOf ?? schema.oneOf;
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    return el("a", { href: `#${name}`, onclick: () => $(name)?.setAttribute("open", "") }, name);
  }
  if (choices) return choices.filter(({ type }) => type !== "null").map((choice, k) => [k > 0 && " | ", typeOf(choice)]);
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map((v) => JSON.stringify(v)).join(" | ");
  if (schema.type === "array") return ["[", typeOf(schema.items), "]"];
  if (typeof schema.additionalProperties === "object") return ["{name: ", typeOf(schema.additionalProperties), "}"];
  return schema.type ?? "any";
}

function notes({ description }, schema, isRequired) {
  const limits = Object.entries(LIMITS).filter(([key]) => schema[key] != null && !(Math.abs(schema[key]) > 1e15));
  const words = limits.map(([key, word]) => `${word} ${JSON.stringify(schema[key])}`);
  return [[isRequired && "required", ...words].filter(Boolean).join(", "), prose(description)];
}

const table = (title, rows) => rows.length > 0 && [title && el("h3", {}, title), el("table", {}, rows.map(([name, type, rest]) =>
  el("tr", {}, el("td", {}, el("code", {}, name)), el("td", {}, el("code", {}, type)), el("td", {}, rest))))];

const bodies = (content = {}) => Object.entries(content).map(([media, { schema }]) =>
  el("div", {}, schema?.$ref ? typeOf(schema) : media));

function examples(content = {}) {
  const all = Object.values(content).flatMap((body) => Object.entries(body.examples ?? {}));
  return all.map(([name, { summary, value }]) => [el("h3", {}, summary ?? name), el("pre", { tabindex: 0 }, compactJson(value))]);
}

function operationView({ method, path, summary, description, parameters = [], requestBody, responses }) {
  const tone = { get: "good", post: "busy", delete: "bad" }[method] ?? "";
  return el("details", { class: "card" },
    el("summary", {}, el("span", { class: `badge ${tone}` }, method.toUpperCase()), el("code", {}, path), el("span", { class: "hint" }, summary)),
    prose(description),
    table("Parameters", parameters.map((p) => [p.name, typeOf(p.schema), [`In the ${p.in}. `, notes(p, p.schema ?? {}, p.required)]])),
    requestBody && [el("h3", {}, "Body"), el("code", {}, bodies(requestBody.content)), examples(requestBody.content)],
    table("Answers", Object.entries(responses).map(([status, answer]) => [status, bodies(answer.content), answer.description])));
}

function schemaView([name, schema]) {
  const fields = Object.entries(schema.properties ?? {});
  return el("details", { class: "card", id: name }, el("summary", {}, name), prose(schema.description),
    fields.length
      ? table(null, fields.map(([key, field]) => [key, typeOf(field), notes(field, field, schema.required?.includes(key))]))
      : el("code", {}, typeOf(schema)));
}

function documentView(api) {
  const groups = new Map();
  for (const [path, methods] of Object.entries(api.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const tag = operation.tags?.[0] ?? "routes";
      groups.set(tag, [...(groups.get(tag) ?? []), operationView({ method, path, ...operation })]);
    }
  }
  return [
    el("h2", {}, `${api.info.title} ${api.info.version}`), prose(api.info.summary), prose(api.info.description),
    [...groups].map(([tag, operations]) => [el("h2", {}, tag), operations]),
    el("h2", {}, "Objects"), Object.entries(api.components?.schemas ?? {}).map(schemaView),
  ];
}

try {
  fill($("api"), documentView(await (await fetch("openapi.json")).json()));
} catch (error) {
  fill($("api"), el("p", { class: "error" }, `The API's description did not load: ${error.message}`));
}
