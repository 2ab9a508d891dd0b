// What the tools for correcting share.
/** @import { Box, Gesture, Placed, Point, Shape } from "web/types.js" */
import { addFinding, addTooth } from "web/app/edits.js";
import { makeSvg, select } from "web/dom.js";
import { chosenMark, isPlaced } from "web/findings.js";
import { clamp, pathOf, ringsOf, rounded, sizeOf } from "web/geometry.js";
import { imageSize, state } from "web/store.js";
import { redrawTool, useTool } from "web/tools.js";
import { casedPath } from "web/view/marks.js";
import { onScreen } from "web/view/viewport.js";

/** @param {Point} point */
export const inImage = (point) => point.map((value, axis) => rounded(clamp(value, 0, imageSize()[axis])));

/** Whether both its sides are a pixel long at least. @param {Box} box */
export const hasArea = (box) => sizeOf(box).every((side) => side >= 1);

/** The chosen mark, if it is on the screen. @returns {Placed | null} */
export function shapedMark() {
  const mark = chosenMark();
  return mark && isPlaced(mark) && state.overlays ? mark : null;
}

/** Adds what "What to draw" says. Resolves to false if the reader gave no name. @param {Shape} shape */
export const addDrawn = (shape) => (select("drawn").value ? addFinding(select("drawn").value, shape) : addTooth(shape));

export const leaveTool = () => useTool("select");

/** @param {Point} middle @param {number} radius In pixels on the screen. */
export const handle = ([cx, cy], radius = 4.5, kind = "handle") =>
  makeSvg("circle", { class: kind, cx, cy, r: onScreen(radius) });

/** The shape that a drag would give if it ended now. While there is one, the review is still as it was. */
export const preview = {
  rings: /** @type {Point[][] | null} */ (null),
  /** @param {Point[][] | null} rings */
  show(rings) {
    preview.rings = rings;
    redrawTool();
  },
  draw: () => (preview.rings ? casedPath(pathOf(preview.rings)) : []),
};

/**
 * A drag that previews a shape, and hands it over at the end unless it has no area.
 * @param {(point: Point) => Shape} shapeAt
 * @param {(shape: Shape) => unknown} take
 * @returns {Gesture}
 */
export function shaping(shapeAt, take) {
  return {
    move: (point) => preview.show(ringsOf(shapeAt(point))),
    end(point) {
      preview.show(null);
      if (hasArea(shapeAt(point).box)) take(shapeAt(point));
    },
    cancel: () => preview.show(null),
  };
}
