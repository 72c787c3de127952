// Building the page. Strings only ever become text nodes, so a name from a file cannot become markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

export const keyed = (node, key) => node.querySelector(`[data-key="${CSS.escape(key)}"]`);

/** Fill a part again without taking the keyboard's place in it, or a half-typed word. Its controls carry `data-key`. */
export function refill(node, children, { keepsTyping = false } = {}) {
  const before = node.contains(document.activeElement) ? document.activeElement : null;
  fill(node, children);
  const after = before?.dataset.key && keyed(node, before.dataset.key);
  if (!after) return;
  after.focus({ preventScroll: true });
  if (before.selectionStart == null) return;
  if (keepsTyping) after.value = before.value;
  after.setSelectionRange(before.selectionStart, before.selectionEnd);
}

/** Hide or show a control. If it had the keyboard, `heir` gets it. */
export function reveal(control, isShown, heir) {
  if (!isShown && control.contains(document.activeElement)) heir.focus({ preventScroll: true });
  control.hidden = !isShown;
}

/** Answers may come back out of order. Each call's token says whether it is still the latest. */
export function latest() {
  let newest = 0;
  return () => {
    const mine = ++newest;
    return () => mine === newest;
  };
}

/** `task` runs for one call at a time. Of the calls made meanwhile, only the last runs. */
export function oneAtATime(task) {
  let isRunning = false;
  let waiting = null;
  return async (...values) => {
    waiting = values;
    if (isRunning) return;
    isRunning = true;
    try {
      while (waiting) {
        const next = waiting;
        waiting = null;
        await task(...next);
      }
    } finally {
      isRunning = false;
    }
  };
}
