// DOM helpers shared by the page's modules.

export const getElement = (id) => document.getElementById(id);

/** Set an element's text only if it differs, so that live regions do not repeat it. */
export function updateText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}
