// Moving along the dimensions of an output that are not on show.

import { json, outputPath, query } from "./api.js";
import { el } from "./dom.js";

/** A box is a pair of a start and a stop for each dimension. */
export const boxText = (box) => box.map((span) => span.join(":")).join(",");

export const tableOf = (job, name, box) => json(`${outputPath(job, name)}/table?${query({ box: boxText(box) })}`);

/** A slider with a button at each end. `label(name, text)` says where it stands, once that is known. */
export function stepper(name, { length, position, move }) {
  const slider = el("input", { type: "range", min: 0, max: length - 1, value: position, "aria-label": name, oninput: () => move(slider.valueAsNumber) });
  const title = el("span", {}, name);
  const shown = el("output", { "aria-live": "off" });
  const button = (sign, words, by) => {
    const onclick = () => {
      slider.valueAsNumber += by;
      move(slider.valueAsNumber);
    };
    return el("button", { class: "repeats", tabindex: -1, "aria-label": `${words} ${name}`, onclick }, sign);
  };
  return {
    node: el("div", { class: "stepper" }, el("span", {}, title, " ", shown), button("‹", "Previous", -1), slider, button("›", "Next", 1)),
    label(coordinate, text) {
      title.textContent = coordinate;
      shown.textContent = text;
      slider.ariaValueText = text;
    },
  };
}
