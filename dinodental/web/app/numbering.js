// The name of a tooth that a person draws, which follows from where it is.
/** @import { Box, Point, Tooth } from "web/types.js" */
import { teethOf } from "web/findings.js";
import { areaOf, clamp, distance, least, middleOf, minus, overlap } from "web/geometry.js";
import { MODEL } from "web/model.js";
import { imageSize } from "web/store.js";
import { neighbourOf } from "web/teeth.js";

const SAME_TOOTH = 0.3; // the IoU from which a drawn tooth takes the place of a rejected one
const OTHER_JAW = /** @type {Record<string, string>} */ ({ 1: "4", 4: "1", 5: "8", 8: "5" }); // by an arch's first digit

/** @param {Box} a @param {Box} b */
const iou = (a, b) => overlap(a, b) / (areaOf(a) + areaOf(b) - overlap(a, b));

/** The way in which the arches run in this image, which may be mirrored. @param {string[][]} arches @param {Tooth[]} teeth @returns {Point} */
function directionOf(arches, teeth) {
  const rows = arches.map((arch) => arch.flatMap((name) => teeth.filter((tooth) => tooth.tooth === name)));
  const longest = least(rows, (row) => -row.length) ?? [];
  if (longest.length < 2) return [1, 0];
  const [first, last] = [longest[0], longest[longest.length - 1]].map((tooth) => middleOf(tooth.box));
  const [x, y] = minus(last, first).map((part) => part / (distance(first, last) || 1));
  return Math.abs(x) >= Math.abs(y) ? [Math.sign(x) || 1, 0] : [0, Math.sign(y)];
}

/**
 * The arch that a box lies in, and the places along it that its number could have, the likeliest first.
 * @param {Box} box
 * @param {string[][]} arches
 * @param {Tooth[]} teeth
 */
function placesFor(box, arches, teeth) {
  const numbered = teeth.filter(({ tooth }) => arches.flat().includes(tooth));
  const beside = neighbourOf(box, numbered, directionOf(arches, numbered));
  if (!beside) {
    const [x, y] = middleOf(box).map((value, axis) => value / imageSize()[axis]);
    const arch = y < 0.5 ? arches[0] : arches[arches.length - 1];
    return { arch, from: Math.floor(x * arch.length), way: 1, steps: 0 };
  }
  const own = /** @type {string[]} */ (arches.find((names) => names.includes(beside.tooth.tooth)));
  const other = beside.jaws ? arches.find((names) => names[0][0] === OTHER_JAW[own[0][0]]) : undefined;
  const steps = Math.max(other ? 0 : 1, Math.round(Math.abs(beside.along)));
  return { arch: other ?? own, from: own.indexOf(beside.tooth.tooth), way: Math.sign(beside.along) || 1, steps };
}

/**
 * A free number between the box's neighbours. With none, it is an extra tooth of that quadrant, such as 29.
 * @param {Box} box @param {string[][]} arches @param {Tooth[]} teeth @param {(name: string) => boolean} isFree
 */
function fdiNumber(box, arches, teeth, isFree) {
  const { arch, from, way, steps } = placesFor(box, arches, teeth);
  let name = isFree(arch[from]) ? arch[from] : "";
  for (let step = 1; step <= steps && isFree(arch[from + way * step]); step++) name = arch[from + way * step];
  const extra = `${arch[clamp(from, 0, arch.length - 1)][0]}9`;
  for (let count = 1; !isFree(name); count++) name = count === 1 ? extra : `${extra}-${count}`;
  return name;
}

/** @param {Box} box @param {Tooth[]} teeth With the rejected ones. */
export function nameForTooth(box, teeth) {
  const live = teethOf({ teeth });
  const isFree = (/** @type {string | undefined} */ name) => Boolean(name) && !live.some(({ tooth }) => tooth === name);
  const rejected = teeth.filter((tooth) => isFree(tooth.tooth) && iou(tooth.box, box) >= SAME_TOOTH);
  const replaced = least(rejected, (tooth) => -iou(tooth.box, box));
  if (replaced) return replaced.tooth;
  if (MODEL.arches) return fdiNumber(box, MODEL.arches, live, isFree);
  return `T${Math.max(0, ...teeth.map(({ tooth }) => Number(tooth.slice(1)) || 0)) + 1}`;
}
