// Turning marks with their picture. A `turn` is as a review has it; workspace/turning.py turns the pixels.
/** @import { Entry, Mark, Point, Review } from "web/types.js" */
import { boxAround, rounded } from "web/geometry.js";

const MIRRORED = 4;

/** @param {number} turn @param {number} quarters Clockwise. */
export const rotated = (turn, quarters) => (turn & MIRRORED) | ((turn + quarters + 4) % 4);

/** After left and right of the picture as it is shown have been exchanged. @param {number} turn */
export const mirrored = (turn) => (~turn & MIRRORED) | ((8 - turn) % 4);

/** @param {Point} point @param {Entry} image @param {number} from @param {number} to */
function turnPoint([x, y], image, from, to) {
  let [width, height] = (from + image.turn) % 2 ? image.size.toReversed() : image.size;
  const rotate = (/** @type {number} */ quarters) => {
    for (let count = 0; count < quarters % 4; count++) [x, y, width, height] = [height - y, x, height, width];
  };
  rotate(8 - from);
  if ((from ^ to) & MIRRORED) x = width - x;
  rotate(to);
  return [rounded(x), rounded(y)];
}

/** @template {Mark} Own @param {Own} mark @param {Entry} image @param {number} from @param {number} to @returns {Own} */
export function turnMark(mark, image, from, to) {
  if (!mark.box || from === to) return mark;
  const turn = (/** @type {Point[]} */ points) => points.map((point) => turnPoint(point, image, from, to));
  return { ...mark, box: boxAround(turn([mark.box.slice(0, 2), mark.box.slice(2)])), outline: mark.outline.map(turn) };
}

/** @param {Review} review @param {Entry} image @param {number} turn @returns {Review} */
export function turnReview(review, image, turn) {
  const teeth = review.teeth.map((tooth) => turnMark(tooth, image, review.turn, turn));
  return { ...review, turn, teeth, findings: review.findings.map((own) => turnMark(own, image, review.turn, turn)) };
}
