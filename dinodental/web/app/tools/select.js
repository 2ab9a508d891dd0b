// Choosing a mark, and moving or resizing it by its handles. Any other drag pans.
/** @import { Box, Placed, Point, Shape, Tool } from "web/types.js" */
import { reshape } from "web/app/edits.js";
import { handle, hasArea, inImage, preview, shapedMark, shaping } from "web/app/tools/common.js";
import { makeSvg } from "web/dom.js";
import {
  boxAround,
  clamp,
  cornersOf,
  distance,
  grown,
  holds,
  least,
  middleOf,
  minus,
  plus,
  rounded,
  sizeOf,
} from "web/geometry.js";
import { imageSize, state } from "web/store.js";
import { chooseAt, LOOK } from "web/view/choosing.js";
import { inView, look, onScreen } from "web/view/viewport.js";

// Pixels on the screen. The handles are outside the box, so that they do not hide a small finding.
const [MARGIN, STALK, GRIP, NUDGE, PAN] = [7, 30, 10, 3, 30];
const CLEAR = 80; // from the lower edge, where a phone has the chosen mark's buttons
const ARROWS = "M-6 0H6M0-6V6M-4-2l-2 2 2 2M4-2l2 2-2 2M-2-4l2-2 2 2M-2 4l2 2 2-2";

/** @param {Box} box */
const cornerHandles = (box) => cornersOf(grown(box, onScreen(MARGIN)));

/** Below the box, or above it where there is no room. @param {Box} box */
function moveHandle(box) {
  const fitsBelow = box[3] + onScreen(STALK + CLEAR) < inView()[3];
  return [middleOf(box)[0], fitsBelow ? box[3] + onScreen(STALK) : box[1] - onScreen(STALK)];
}

/** The mark in another box, with its outline stretched. @param {Placed} mark @param {Box} box @returns {Shape} */
function fitted(mark, box) {
  const stretch = (/** @type {number} */ value, /** @type {number} */ axis) =>
    box[axis] + ((value - mark.box[axis]) * sizeOf(box)[axis]) / sizeOf(mark.box)[axis];
  return { box, outline: mark.outline.map((ring) => ring.map((point) => inImage(point.map(stretch)))) };
}

/** It stays within the image. @param {Placed} mark @param {Point} by */
function moved(mark, by) {
  const step = by.map((value, axis) => clamp(value, -mark.box[axis], imageSize()[axis] - mark.box[axis + 2]));
  return fitted(
    mark,
    mark.box.map((value, place) => rounded(value + step[place % 2])),
  );
}

/** @param {Placed} mark @param {number} corner Its place in `cornersOf`. @param {Point} by */
function resized(mark, corner, by) {
  const corners = cornersOf(mark.box);
  return fitted(mark, boxAround([corners[(corner + 2) % 4], inImage(plus(corners[corner], by))]));
}

/** @param {Point} direction @param {boolean} resizes */
function nudge(direction, resizes) {
  const mark = shapedMark();
  const by = direction.map((sign) => sign * onScreen(mark ? NUDGE : PAN));
  if (!mark) return look(plus([state.view.x, state.view.y], by));
  const shape = resizes ? resized(mark, 2, by) : moved(mark, by);
  if (hasArea(shape.box)) reshape(mark, shape);
}

const NUDGES = Object.entries({ Left: [-1, 0], Right: [1, 0], Up: [0, -1], Down: [0, 1] }).flatMap(
  ([key, direction]) => [
    [`Shift+Arrow${key}`, () => nudge(direction, false)],
    [`Ctrl+Shift+Arrow${key}`, () => nudge(direction, true)],
  ],
);

/** @type {Tool} */
export const SELECT = {
  ...LOOK,
  keys: { ...LOOK.keys, ...Object.fromEntries(NUDGES) },
  tap: chooseAt,
  drag(start, reach) {
    const mark = shapedMark();
    if (!mark || holds(mark.box, start)) return null;
    const handles = [...cornerHandles(mark.box), moveHandle(mark.box)];
    const nearest = /** @type {Point} */ (least(handles, (own) => distance(own, start)));
    const place = handles.indexOf(nearest);
    if (distance(nearest, start) > Math.max(reach, place === 4 ? onScreen(GRIP) : 0)) return null;
    const shapeAt = (/** @type {Point} */ point) =>
      place === 4 ? moved(mark, minus(point, start)) : resized(mark, place, minus(point, start));
    return shaping(shapeAt, (shape) => reshape(mark, shape));
  },
  draw() {
    const mark = shapedMark();
    if (!mark || preview.rings) return preview.draw();
    const grip = moveHandle(mark.box);
    const arrows = makeSvg("path", {
      class: "arrows",
      d: ARROWS,
      transform: `translate(${grip}) scale(${onScreen(1)})`,
    });
    return [...cornerHandles(mark.box).map((corner) => handle(corner)), handle(grip, GRIP, "handle move"), arrows];
  },
};
