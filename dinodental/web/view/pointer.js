// Turns the pointer's events on the picture into taps and drags for the tool in use. A drag that it does not take pans.
/** @import { Gesture, Point } from "web/types.js" */
import { element } from "web/dom.js";
import { clamp, distance, middleOf, minus, plus } from "web/geometry.js";
import { openReview, state, update, watch, whichPicture } from "web/store.js";
import { activeTool } from "web/tools.js";
import { look, onScreen, pointOf, zoom } from "web/view/viewport.js";

/** Pixels on the screen within which a handle is taken. A tap may stray by half of that. */
const REACH = /** @type {Record<string, number>} */ ({ mouse: 9, pen: 12, touch: 20 });
const [LEFT, MIDDLE] = [0, 1];

/** @type {Map<number, PointerEvent>} The last event of each pointer that is down. */
const pointers = new Map();
/** @type {PointerEvent | null} The event that put the pointer down, for as long as it may still be a tap. */
let press = null;
/** @type {Gesture | null} */
let gesture = null;

const reachOf = (/** @type {PointerEvent} */ event) => REACH[event.pointerType] ?? REACH.mouse;
const screenPoint = (/** @type {PointerEvent} */ event) => [event.clientX, event.clientY];

/** @param {Point} anchor The point of the image that stays under the pointer. @returns {Gesture} */
function panning(anchor) {
  return { move: (point) => look(plus([state.view.x, state.view.y], minus(anchor, point))) };
}

/** Two fingers keep the points of the image that they came down on. @returns {Gesture} */
function pinching() {
  const fingers = () => [...pointers.values()];
  const spread = () => distance(screenPoint(fingers()[0]), screenPoint(fingers()[1])) || 1;
  const between = () => middleOf(fingers().flatMap(pointOf));
  const [anchor, scalePerSpread] = [between(), state.view.scale / spread()];
  return {
    move() {
      zoom((scalePerSpread * spread()) / state.view.scale);
      if (!state.view.fitted) panning(anchor).move(between());
    },
  };
}

function cancel() {
  gesture?.cancel?.();
  gesture = press = null;
}

/** @param {PointerEvent} event */
function putDown(event) {
  if (![LEFT, MIDDLE].includes(event.button) || pointers.size > 1) return;
  element("view").setPointerCapture(event.pointerId);
  /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
  pointers.set(event.pointerId, event);
  cancel();
  if (pointers.size > 1) gesture = pinching();
  else if (event.button === MIDDLE) gesture = panning(pointOf(event));
  else press = event;
  update({ dragging: true });
}

/** @param {PointerEvent} event */
function move(event) {
  if (!pointers.has(event.pointerId)) return activeTool().hover?.(pointOf(event));
  pointers.set(event.pointerId, event);
  if (press && distance(screenPoint(event), screenPoint(press)) > reachOf(press) / 2) {
    const start = pointOf(press);
    gesture = (openReview() && activeTool().drag?.(start, onScreen(reachOf(press)))) || panning(start);
    press = null;
  }
  gesture?.move(pointOf(event));
}

/** @param {PointerEvent} event */
function lift(event) {
  if (!pointers.delete(event.pointerId)) return;
  if (event.type === "pointercancel" || !openReview()) cancel();
  else if (press) activeTool().tap?.(pointOf(press), onScreen(reachOf(press)));
  else gesture?.end?.(pointOf(event));
  gesture = press = null;
  update({ dragging: pointers.size > 0 });
}

export function startPointer() {
  const view = element("view");
  Object.assign(view, { onpointerdown: putDown, onpointermove: move, onpointerup: lift, onpointercancel: lift });
  view.onpointerleave = () => activeTool().hover?.(null);
  view.onwheel = (event) => {
    event.preventDefault();
    zoom(1.2 ** -clamp(event.deltaY / 50, -1, 1), pointOf(event));
  };
  // Otherwise Chromium takes a quick stroke for a fling, and the next tap on a button only stops it.
  view.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  watch(() => [...whichPicture(), state.tool], cancel);
  watch(whichPicture, () => activeTool().work?.discard()); // another window has turned or removed the image
}
