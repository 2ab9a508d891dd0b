// Zooming and panning.
/** @import { Box, Point } from "web/types.js" */
import { addCommand } from "web/commands.js";
import { element } from "web/dom.js";
import { areaOf, clamp, grown, middleOf, overlap, sizeOf } from "web/geometry.js";
import { imageSize, state, update, watch, whichPicture } from "web/store.js";

const LARGEST_SCALE = 24;
const SMALL = 14; // pixels on the screen, below which a chosen finding is zoomed to

let stageSize = [1, 1];

/** The scale at which something of this size fills the stage. @param {number[]} size */
const scaleFor = ([width, height]) => Math.min(stageSize[0] / width, stageSize[1] / height);

/** A length on the screen, in the image's pixels. @param {number} pixels */
export const onScreen = (pixels) => pixels / state.view.scale;

/** @returns {Box} */
export function inView() {
  const { x, y } = state.view;
  const [across, down] = stageSize.map((side) => onScreen(side / 2));
  return [x - across, y - down, x + across, y + down];
}

/** @param {{clientX: number, clientY: number}} pointer @returns {Point} */
export function pointOf({ clientX, clientY }) {
  const { left, top } = element("stage").getBoundingClientRect();
  const [x0, y0] = inView();
  return [x0 + onScreen(clientX - left), y0 + onScreen(clientY - top)];
}

/** @param {Point} middle */
export function look([x, y], scale = state.view.scale, fitted = false) {
  const [width, height] = imageSize();
  update({ view: { x: clamp(x, 0, width), y: clamp(y, 0, height), scale, fitted } });
}

export const fit = () => look(middleOf([0, 0, ...imageSize()]), scaleFor(imageSize()), true);

/** Shows a box with what surrounds it. @param {Box} box */
export function lookAt(box) {
  const [width, height] = sizeOf(box);
  look(middleOf(box), clamp(scaleFor([2.5 * width, 2 * height]), scaleFor(imageSize()), LARGEST_SCALE));
}

/** @param {Box} box */
export function bringIntoView(box) {
  const middle = middleOf(box);
  if (state.view.fitted && Math.max(...sizeOf(box)) < onScreen(SMALL)) {
    lookAt(grown([...middle, ...middle], Math.max(...imageSize()) / 40));
  } else if (overlap(box, inView()) < areaOf(box) / 2) look(middle);
}

/** @param {number} factor @param {Point} anchor It stays where it is on the screen. */
export function zoom(factor, [x, y] = [state.view.x, state.view.y]) {
  const { view } = state;
  const smallest = scaleFor(imageSize());
  const scale = Math.min(view.scale * factor, Math.max(LARGEST_SCALE, smallest));
  const shrink = view.scale / scale;
  if (factor < 1 && scale <= smallest) fit();
  else look([x + (view.x - x) * shrink, y + (view.y - y) * shrink], scale);
}

function measureStage() {
  const { width, height } = element("stage").getBoundingClientRect();
  stageSize = [width || 1, height || 1];
}

export function startViewport() {
  addCommand({ button: "in", keys: ["+", "="], run: () => zoom(1.5), repeats: true });
  addCommand({ button: "out", keys: ["-"], run: () => zoom(1 / 1.5), repeats: true });
  addCommand({ button: "fit", keys: ["0"], run: fit });
  watch(whichPicture, () => {
    document.body.classList.toggle("empty", !state.id);
    measureStage();
    fit();
  });
  new ResizeObserver(() => {
    measureStage();
    if (state.view.fitted) fit();
    else look([state.view.x, state.view.y]);
  }).observe(element("stage"));
}
