// Input handling for a range element whose value is a time in seconds.

const ARROW_KEY_DIRECTIONS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };

/**
 * Report the listener's input on `slider`.
 *
 * A browser moves the thumb as soon as a touch starts, before it knows whether the gesture scrolls
 * the page. A touch is therefore a preview until "pointerup", and "pointercancel" discards it.
 * @param {HTMLInputElement} slider
 * @param {(seconds: number) => void} onCommit Called with each value that the listener chose.
 * @param {(seconds: number | null) => void} onPreview Called with null when a preview ends.
 */
export function bindSlider(slider, onCommit, onPreview) {
  let touchState = "none"; // or "active", or "cancelled" until the finger is lifted
  const commitValue = () => slider.disabled || onCommit(slider.valueAsNumber);
  slider.oninput = () => {
    if (touchState === "none") commitValue();
    else onPreview(touchState === "active" ? slider.valueAsNumber : null);
  };
  slider.onclick = commitValue; // a click on the thumb changes no value, so it fires no "input"
  slider.onpointerdown = (event) => {
    touchState = event.pointerType === "mouse" ? "none" : "active";
  };
  slider.onpointerup = () => {
    if (touchState !== "active") return;
    touchState = "none";
    commitValue();
    onPreview(null);
  };
  slider.onpointercancel = () => {
    touchState = "cancelled";
    onPreview(null);
  };
  for (const type of ["touchend", "touchcancel"]) {
    slider.addEventListener(type, () => {
      touchState = "none";
      onPreview(null);
    });
  }
  slider.onkeydown = (event) => {
    const direction = ARROW_KEY_DIRECTIONS[event.key];
    if (!direction) return;
    event.preventDefault();
    slider.valueAsNumber += direction * (event.shiftKey ? 1 : 0.1);
    commitValue();
  };
}
