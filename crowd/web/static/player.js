// The controls for one clip: playback, the boundary slider and the answer buttons.
import { hideError, isActionPending, runAction } from "./actions.js";
import { getElement, updateText } from "./dom.js";
import { bindSlider } from "./slider.js";

const CLIP_DURATION_S = 20;
const SELECTION_RADIUS_S = 2;
const playbackSlider = getElement("playback-slider");
const boundarySlider = getElement("boundary-slider");

export const audio = getElement("clip-audio");
let clipState = null;

/**
 * Reset the controls for a new clip.
 * @param {string} title The page heading.
 * @param {Blob} blob The clip's audio.
 * @param {(markSeconds: number | null) => Promise<string>} saveAnswer Takes null for "no change",
 *   and resolves to the status message for the listener.
 * @param {() => Promise<void>} onNext The action of the Next button.
 */
export function startClip(title, blob, saveAnswer, onNext) {
  URL.revokeObjectURL(audio.src);
  audio.src = URL.createObjectURL(blob);
  clipState = {
    saveAnswer,
    hasPlayedToEnd: false,
    markSeconds: null,
    savedButtonId: null,
    markPreviewSeconds: null,
    seekPreviewSeconds: null,
    stopSeconds: Infinity,
    statusMessage: "",
  };
  getElement("clip-title").textContent = title;
  getElement("next").onclick = () => runAction(onNext);
  renderControls();
}

/** Return the start and end, in seconds, of the shaded interval around `markSeconds`. */
const getSelection = (markSeconds) => [
  Math.max(0, markSeconds - SELECTION_RADIUS_S),
  Math.min(CLIP_DURATION_S, markSeconds + SELECTION_RADIUS_S),
];

/** Derive every control from `clipState`, so that the page cannot show another mark. */
function renderControls() {
  if (!clipState) return;
  const { hasPlayedToEnd, savedButtonId, statusMessage } = clipState;
  const markSeconds = clipState.markPreviewSeconds ?? clipState.markSeconds;
  const currentSeconds =
    clipState.seekPreviewSeconds ?? Math.min(audio.currentTime, CLIP_DURATION_S);
  const hasMark = markSeconds !== null;
  const [startSeconds, endSeconds] = hasMark ? getSelection(markSeconds) : [0, 0];
  updateText("play", audio.paused ? "Play" : "Pause");
  updateText("playback-time", `${currentSeconds.toFixed(1)} of ${CLIP_DURATION_S} s`);
  updateText("boundary-time", hasMark ? `${markSeconds.toFixed(1)} s` : "not chosen");
  updateText("status", hasPlayedToEnd ? statusMessage : "Listen to the whole clip first.");
  playbackSlider.value = currentSeconds;
  playbackSlider.style.setProperty("--end", currentSeconds / CLIP_DURATION_S);
  boundarySlider.value = markSeconds ?? CLIP_DURATION_S / 2;
  boundarySlider.style.setProperty("--start", startSeconds / CLIP_DURATION_S);
  boundarySlider.style.setProperty("--end", endSeconds / CLIP_DURATION_S);
  boundarySlider.classList.toggle("unset", !hasMark);
  boundarySlider.setAttribute("aria-valuetext", getElement("boundary-time").textContent);
  playbackSlider.disabled = getElement("answer-no-change").disabled = !hasPlayedToEnd;
  boundarySlider.disabled = !hasPlayedToEnd || isActionPending();
  for (const id of ["play-selection", "answer-change"]) {
    getElement(id).disabled = clipState.markSeconds === null;
  }
  for (const id of ["answer-change", "answer-no-change"]) {
    getElement(id).setAttribute("aria-pressed", savedButtonId === id);
  }
  getElement("next").disabled = !savedButtonId;
  // Unlike `disabled`, this attribute keeps the keyboard focus on the pressed button.
  for (const id of ["answer-change", "answer-no-change", "next"]) {
    getElement(id).setAttribute("aria-disabled", isActionPending());
  }
}

function updateState(changes) {
  Object.assign(clipState, changes);
  renderControls();
}

function trackPlayback() {
  if (clipState && audio.currentTime >= clipState.stopSeconds) audio.pause();
  renderControls();
  if (!audio.paused) requestAnimationFrame(trackPlayback);
}

function playUntil(stopSeconds) {
  clipState.stopSeconds = stopSeconds;
  audio.play().catch(renderControls); // the element's "error" event reports undecodable audio
}

function updateMark(markSeconds) {
  hideError(); // its retry button would repeat an action for the previous mark
  updateState({ markSeconds, savedButtonId: null, statusMessage: "" });
}

async function submitAnswer(buttonId) {
  const markSeconds = buttonId === "answer-change" ? clipState.markSeconds : null;
  updateState({ markSeconds, savedButtonId: null, statusMessage: "Saving…" });
  let outcome = { statusMessage: "Not saved." };
  try {
    outcome = { statusMessage: await clipState.saveAnswer(markSeconds), savedButtonId: buttonId };
  } finally {
    updateState(outcome);
  }
}

addEventListener("pendingchange", renderControls);
audio.onplay = trackPlayback;
audio.onpause = audio.ontimeupdate = renderControls;
audio.onended = () => {
  // A phone's media controls can seek forward, so sum the ranges that were played.
  let playedSeconds = 0;
  for (let index = 0; index < audio.played.length; index++) {
    playedSeconds += audio.played.end(index) - audio.played.start(index);
  }
  if (clipState && playedSeconds > CLIP_DURATION_S - 1) clipState.hasPlayedToEnd = true;
  renderControls();
};
getElement("play").onclick = () => (audio.paused ? playUntil(Infinity) : audio.pause());
bindSlider(
  playbackSlider,
  (seconds) => (audio.currentTime = seconds),
  (seekPreviewSeconds) => updateState({ seekPreviewSeconds }),
);
bindSlider(boundarySlider, updateMark, (markPreviewSeconds) => updateState({ markPreviewSeconds }));
getElement("play-selection").onclick = () => {
  const [startSeconds, endSeconds] = getSelection(clipState.markSeconds);
  audio.currentTime = startSeconds;
  playUntil(endSeconds);
};
for (const id of ["answer-change", "answer-no-change"]) {
  getElement(id).onclick = () => runAction(() => submitAnswer(id), { showsLoading: false });
}
