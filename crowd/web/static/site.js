// Renders the session state that the server returns. Each step has a section with its name as id.
import { runAction, showError } from "./actions.js";
import { callApi, ListenerError, setToken } from "./api.js";
import { getElement } from "./dom.js";
import { audio, startClip } from "./player.js";
import { startScreening } from "./screening.js";

const query = new URLSearchParams(location.search);
const sessionIdKey = `round:${query.get("batch")}`; // in localStorage, for plain links

/** Return the listener's identity, from the URL or, for a plain link, from localStorage. */
function getLinkParameters() {
  const batch = query.get("batch");
  if (query.has("assignmentId")) {
    const [worker, session] = [query.get("workerId"), query.get("assignmentId")];
    return { platform: "mturk", worker, session, batch, submit_to: query.get("turkSubmitTo") };
  }
  if (query.has("PROLIFIC_PID")) {
    // SESSION_ID is optional, so an empty value or an unfilled placeholder counts as absent.
    const session = query.get("SESSION_ID")?.match(/^[\w-]+$/)?.[0] ?? "only";
    return { platform: "prolific", worker: query.get("PROLIFIC_PID"), session, batch };
  }
  localStorage.listener ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  const session = localStorage[sessionIdKey] ??= String(Date.now());
  return { platform: "web", worker: localStorage.listener, session, batch };
}

function showSection(id) {
  audio.pause();
  for (const section of document.querySelectorAll("main > section, main > form")) {
    section.hidden = section.id !== id;
  }
  getElement(id).querySelector("h1").focus();
}

function bindForm(form, path, buildBody) {
  form.onsubmit = (event) => {
    event.preventDefault();
    runAction(async () => renderState(await callApi(path, buildBody(new FormData(form)))));
  };
}

function openSession(consent = false) {
  runAction(async () => renderState(await callApi("visit", { link: getLinkParameters(), consent })));
}

async function prepareScreening({ attempt }) {
  startScreening(await Promise.all([0, 1].map((index) => callApi(`screening/${index}`))));
  getElement("retry-notice").hidden = !attempt;
  bindForm(getElement("screening"), "screening", (formData) => ({
    attempt,
    counts: formData.getAll("count").map(Number),
  }));
}

function preparePractice({ change_s: boundarySeconds }) {
  const getFeedback = async (markSeconds) =>
    markSeconds !== null && Math.abs(markSeconds - boundarySeconds) < 2
      ? "Yes, that is the change."
      : `This clip changes at about ${boundarySeconds} s. Have another listen if you like.`;
  const completePractice = async () => renderState(await callApi("practice", {}));
  const startPractice = async () => {
    startClip("Practice clip", await callApi("clips/practice"), getFeedback, completePractice);
    showSection("task");
  };
  getElement("start-practice").onclick = () => runAction(startPractice);
  return "instructions";
}

async function prepareTask({ clip, number, count }) {
  let nextState;
  const saveAnswer = async (markSeconds) => {
    nextState = await callApi("answer", { clip, time_s: markSeconds, sent_at_ms: Date.now() });
    return "Saved.";
  };
  const blob = await callApi(`clips/${clip}`);
  startClip(`Clip ${number} of ${count}`, blob, saveAnswer, () => renderState(nextState));
}

function prepareSurvey() {
  bindForm(getElement("survey"), "survey", (formData) => ({
    ...Object.fromEntries(formData),
    musician: formData.get("musician") === "yes",
  }));
}

function prepareCompletion({ post: mturkUrl, fields, go: prolificUrl, code, more: hasMoreTasks }) {
  const [mturkForm, prolificNotice] = [getElement("mturk"), getElement("prolific")];
  mturkForm.hidden = !mturkUrl;
  prolificNotice.hidden = !prolificUrl;
  getElement("next-task").hidden = !hasMoreTasks;
  if (mturkUrl) {
    mturkForm.action = mturkUrl;
    const createInput = ([name, value]) =>
      Object.assign(document.createElement("input"), { type: "hidden", name, value });
    const inputs = Object.entries(fields).map(createInput);
    mturkForm.replaceChildren(mturkForm.querySelector("button"), ...inputs);
  }
  if (prolificUrl) {
    prolificNotice.querySelector("a").href = prolificUrl;
    prolificNotice.querySelector("b").textContent = code;
  }
  const nextSessionId = String(Date.now()); // fixed here, so that a double click opens one session
  getElement("next-task").onclick = () => {
    localStorage[sessionIdKey] = nextSessionId;
    openSession();
  };
}

function prepareFullNotice({ reason }) {
  const title = reason === "repeated" ? "No task is left for you" : "This study is full";
  getElement("full-title").textContent = title;
  for (const element of document.querySelectorAll("[data-reason]")) {
    element.hidden = element.dataset.reason !== reason;
  }
  getElement("check-again").onclick = () => openSession();
}

// A handler prepares its step, and may return the id of a different section to show.
const STEP_HANDLERS = {
  screening: prepareScreening,
  practice: preparePractice,
  task: prepareTask,
  survey: prepareSurvey,
  done: prepareCompletion,
  full: prepareFullNotice,
};

async function renderState(state) {
  setToken(state.token);
  showSection((await STEP_HANDLERS[state.step]?.(state)) ?? state.step);
}

audio.onerror = () => {
  showError(new ListenerError("This clip cannot be played.", true), () => openSession());
};
getElement("give-consent").onclick = () => openSession(true);
if (query.get("assignmentId") === "ASSIGNMENT_ID_NOT_AVAILABLE") showSection("preview");
else openSession();
