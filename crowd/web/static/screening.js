// The sounds of the hearing screening, each with its playback status.
import { getElement, updateText } from "./dom.js";

const form = getElement("screening");
const rows = [...form.querySelectorAll(".sound")];
const sounds = rows.map((row) => row.appendChild(new Audio()));

function describePlayback(sound) {
  if (sound.error) return "Cannot be played. Reload the page.";
  if (sound.ended) return "Finished";
  if (!sound.paused) return "Playing…";
  return sound.played.length ? "Stopped before the end" : "Not played yet";
}

function renderSounds() {
  sounds.forEach((sound, index) => {
    updateText(`sound-status-${index + 1}`, describePlayback(sound));
    rows[index].querySelector("progress").value = sound.currentTime / sound.duration || 0;
  });
  // A sound can end with several seconds of silence, or resume after them.
  getElement("submit-screening").disabled = sounds.some((sound) => !sound.paused);
}

/** Reset the form for a new attempt, with one audio Blob for each sound. */
export function startScreening(blobs) {
  form.reset();
  sounds.forEach((sound, index) => {
    URL.revokeObjectURL(sound.src);
    sound.src = URL.createObjectURL(blobs[index]);
  });
  renderSounds();
}

sounds.forEach((sound, index) => {
  sound.onplay = sound.onpause = sound.ontimeupdate = sound.onerror = renderSounds;
  rows[index].querySelector("button").onclick = () => {
    for (const otherSound of sounds) otherSound.pause();
    sound.currentTime = 0;
    sound.play().catch(renderSounds);
  };
});
