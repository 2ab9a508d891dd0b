// Lengths in millimetres, which exist only for an image whose spacing is known. See structures/measurements.py.
/** @import { Entry, Mark, Point } from "web/types.js" */
import { sizeOf } from "web/geometry.js";

/**
 * A step across the picture, as it is turned now, in millimetres.
 * @param {Entry | null} image
 * @param {Point} step
 */
export function inMillimetres(image, [across, down]) {
  if (!image?.spacing) return null;
  const { x, y } = image.spacing;
  return image.turn % 2 ? [across * y, down * x] : [across * x, down * y];
}

/** A mark's width and height, or nothing where they are not known. @param {Entry | null} image @param {Mark} mark */
export function sizeText(image, mark) {
  const size = mark.box && inMillimetres(image, sizeOf(mark.box));
  return size ? `${size.map((side) => side.toFixed(1)).join(" × ")} mm` : "";
}
