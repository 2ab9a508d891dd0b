// The controls of what is shown, and how. None of them changes a review.
import { addCommand } from "web/commands.js";
import { element, input, make } from "web/dom.js";
import { MODEL } from "web/model.js";
import { state, update, watch } from "web/store.js";
import { swatch } from "web/view/marks.js";
import { percent } from "web/words.js";

function expose() {
  const [invert, brightness, contrast] = [input("invert").checked, input("brightness").value, input("contrast").value];
  const isPlain = !invert && brightness === "1" && contrast === "1";
  element("plain").hidden = isPlain;
  element("frame").style.filter = isPlain ? "" : `invert(${+invert}) brightness(${brightness}) contrast(${contrast})`;
}

function restoreExposure() {
  input("brightness").value = input("contrast").value = "1";
  input("invert").checked = false;
  expose();
}

/** With the run's own thresholds, the slider is at the lowest of them. */
function drawThreshold() {
  const own = MODEL.classes.map(({ threshold }) => threshold);
  const [low, high] = [Math.min(...own), Math.max(...own)];
  const runs = percent(low) === percent(high) ? percent(low) : `${percent(low)} to ${percent(high)}`;
  const slider = input("threshold");
  slider.min = String(Math.min(Number(slider.min), Math.floor(100 * low) / 100));
  slider.value = String(state.threshold ?? low);
  element("level").textContent =
    state.threshold === null ? `The run's own: ${runs}` : `From ${percent(state.threshold)}`;
  element("reset").hidden = state.threshold === null;
}

/** Keeps a checkbox and a value of the store alike. @param {HTMLInputElement} box @param {() => boolean} read @param {(on: boolean) => void} write */
function bindSwitch(box, read, write) {
  box.onchange = () => write(box.checked);
  watch(
    () => [read()],
    () => (box.checked = read()),
  );
}

/** @param {(typeof MODEL.classes)[number]} own */
function classSwitch({ name, threshold }) {
  const box = make("input", { type: "checkbox" });
  const others = () => state.hiddenClasses.filter((other) => other !== name);
  bindSwitch(
    box,
    () => !state.hiddenClasses.includes(name),
    (on) => update({ hiddenClasses: on ? others() : [...others(), name] }),
  );
  return make("label", {}, box, swatch(name), name, make("small", {}, threshold ? `from ${percent(threshold)}` : ""));
}

export function startDisplay() {
  for (const id of ["brightness", "contrast", "invert"]) element(id).oninput = expose;
  for (const id of /** @type {const} */ (["overlays", "universal"])) {
    bindSwitch(
      input(id),
      () => state[id],
      (on) => update({ [id]: on }),
    );
  }
  addCommand({ button: "plain", run: restoreExposure });
  addCommand({ keys: ["i"], run: () => element("invert").click() });
  addCommand({ keys: ["o"], run: () => update({ overlays: !state.overlays }) });
  addCommand({ button: "reset", run: () => update({ threshold: null }) });
  element("threshold").oninput = () => update({ threshold: input("threshold").valueAsNumber });
  if (MODEL.scored) watch(() => [state.threshold], drawThreshold);
  element("classes").append(...MODEL.classes.map(classSwitch));
}
