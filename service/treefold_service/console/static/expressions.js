// The names in a step's expressions. The service parses them; this only finds the words.

import { isObject, listed } from "./json-text.js";
import { quoted } from "./spelling.js";

/** Text, a number, or a word with what would make it a member, a function or an argument's name. */
const TOKEN = /'[^']*'|"[^"]*"|\d[\w.]*|(?:\.\s*)?(?:`[^`]*`|[\p{L}_][\p{L}\p{N}_]*)(?:\s*(?:\(|=(?!=)))?/gu;

const nameOf = (token) => (/^[`\p{L}_]/u.test(token) && !/[(=]$/.test(token) ? token.replaceAll("`", "") : null);

export const namesIn = (texts) => [...new Set(listed(texts).flatMap((text) => String(text).match(TOKEN) ?? []).map(nameOf).filter(Boolean))];

export const renamed = (text, old, name) => text.replace(TOKEN, (token) => (nameOf(token) === old ? quoted(name) : token));

/** Put `change(text)` in the place of each expression among a step's fields. */
export function changeExpressions(fields, change) {
  const changed = (value) => {
    if (Array.isArray(value)) return value.map(changed);
    if (isObject(value) && value.by && !value.shapes) return { ...value, by: changed(value.by) };
    return typeof value === "string" ? change(value) : value;
  };
  for (const name of ["of", "where", "weights", "groupby"]) if (fields[name] !== undefined) fields[name] = changed(fields[name]);
}

export function expressionsOf(fields) {
  const texts = [];
  changeExpressions({ ...fields }, (text) => texts.push(text));
  return texts;
}
