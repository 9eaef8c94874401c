// Runs the listener's actions one at a time, and shows their progress and their errors.
import { ListenerError } from "./api.js";
import { getElement } from "./dom.js";

const UNEXPECTED_ERROR_MESSAGE = "Something went wrong. Reload the page to go on.";
let isPending = false;

/** Return whether an action is in progress. "pendingchange" is dispatched on each change. */
export const isActionPending = () => isPending;

function setPending(value) {
  isPending = value;
  dispatchEvent(new Event("pendingchange"));
}

/** Show `error`, with a button that calls `onRetry` if the error is retryable. */
export function showError(error, onRetry) {
  const isExpected = error instanceof ListenerError;
  getElement("error-text").textContent = isExpected ? error.message : UNEXPECTED_ERROR_MESSAGE;
  getElement("retry").hidden = !error.isRetryable;
  getElement("retry").onclick = onRetry;
  getElement("error").hidden = false;
  getElement("error").scrollIntoView({ block: "nearest" });
  if (!isExpected) reportError(error);
}

/** Hide the error and its retry button. */
export function hideError() {
  getElement("error").hidden = true;
}

/** Run the async function `action`, unless another action is in progress. */
export async function runAction(action, { showsLoading = true } = {}) {
  if (isPending) return;
  hideError();
  getElement("loading").hidden = !showsLoading;
  setPending(true);
  try {
    await action();
  } catch (error) {
    showError(error, () => runAction(action, { showsLoading }));
  } finally {
    getElement("loading").hidden = true;
    setPending(false);
  }
}
