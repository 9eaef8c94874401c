// Requests to the site's API.

const INACTIVITY_TIMEOUT_MS = 20_000; // longer than the proxy's retries during a restart
const UNREACHABLE_MESSAGE = "The study cannot be reached. Your earlier answers are safe.";
let token = null;

/** An error whose message is written for the listener. */
export class ListenerError extends Error {
  constructor(message, isRetryable) {
    super(message);
    this.isRetryable = isRetryable;
  }
}

/** Set the bearer token of later requests. */
export function setToken(sessionToken) {
  token = sessionToken;
}

/** Resolve to a response and its body. The timeout restarts with each chunk that arrives. */
async function fetchWithTimeout(url, options) {
  const controller = new AbortController();
  const startTimer = () => setTimeout(() => controller.abort(), INACTIVITY_TIMEOUT_MS);
  let timer = startTimer();
  try {
    const response = await fetch(url, { ...options, signal: controller.signal });
    const [reader, chunks] = [response.body.getReader(), []];
    for (let chunk; !(chunk = await reader.read()).done; timer = startTimer()) {
      clearTimeout(timer);
      chunks.push(chunk.value);
    }
    return [response, new Blob(chunks, { type: response.headers.get("Content-Type") ?? "" })];
  } finally {
    clearTimeout(timer);
  }
}

/**
 * POST `body` and resolve to the session state or, without `body`, GET audio as a Blob.
 * @throws {ListenerError} With the server's message if it rejected the request. Any other
 *   failure, such as a timeout or a proxy's HTML page, has `UNREACHABLE_MESSAGE`.
 */
export async function callApi(path, body) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  try {
    const [response, blob] = await fetchWithTimeout(`api/${path}`, { headers, ...options });
    if (response.ok && blob.type.startsWith("audio/")) return blob;
    const payload = JSON.parse(await blob.text());
    if (response.ok && payload.step) return payload;
    if (response.status < 500 && payload.detail) {
      throw new ListenerError(payload.detail, response.status === 429);
    }
  } catch (error) {
    if (error instanceof ListenerError) throw error;
  }
  throw new ListenerError(UNREACHABLE_MESSAGE, true);
}
