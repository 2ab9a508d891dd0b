// Points, boxes and rings.
/** @import { Box, Point, Shape } from "web/types.js" */

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** To a hundredth of a pixel, as coordinates are stored. @param {number} value */
export const rounded = (value) => Math.round(100 * value) / 100;

/** @param {Point} a @param {Point} b */
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** @param {Point} a @param {Point} b */
export const plus = (a, b) => [a[0] + b[0], a[1] + b[1]];

/** @param {Point} a @param {Point} b */
export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];

/** @param {Point} a @param {Point} b */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1];

/** @param {Box} box */
export const sizeOf = ([x0, y0, x1, y1]) => [x1 - x0, y1 - y0];

/** @param {Box} box */
export const areaOf = ([x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);

/** @param {Box} box */
export const middleOf = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];

/** Clockwise from the top left. @param {Box} box */
export const cornersOf = ([x0, y0, x1, y1]) => [x0, x1, x1, x0].map((x, place) => [x, place < 2 ? y0 : y1]);

/** @param {Box} box @param {number} margin */
export const grown = (box, margin) => box.map((value, place) => value + (place < 2 ? -margin : margin));

/** @param {Box} box @param {Point} point */
export const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;

/** @param {Point[]} points @returns {Box} */
export function boxAround(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

/** The area that two boxes share. @param {Box} a @param {Box} b */
export function overlap(a, b) {
  const [width, height] = [0, 1].map((axis) => Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]));
  return Math.max(0, width) * Math.max(0, height);
}

/** @param {Point[][]} outline @returns {Shape} */
export const shapeOf = (outline) => ({ box: boxAround(outline.flat()), outline });

/** The outline, or with none the box's corners. @param {Shape} shape */
export const ringsOf = (shape) => (shape.outline.length ? shape.outline : [cornersOf(shape.box)]);

/** @param {Point[][]} rings */
export const pathOf = (rings) => rings.map((ring) => `M${ring.flat().join(" ")}Z`).join("");

/** Whether a point is within an odd number of the rings. @param {Point[][]} rings @param {Point} point */
export function encloses(rings, [x, y]) {
  const crossings = rings.flatMap((ring) =>
    ring.filter(([x0, y0], place) => {
      const [x1, y1] = ring[(place + 1) % ring.length];
      return y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0);
    }),
  );
  return crossings.length % 2 === 1;
}

/**
 * The first of the items whose cost is lowest.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} costOf
 * @returns {Item | undefined}
 */
export function least(items, costOf) {
  const costs = items.map(costOf);
  return items[costs.indexOf(Math.min(...costs))];
}
