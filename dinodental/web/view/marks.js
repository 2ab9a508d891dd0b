// Teeth, findings and the patient's sides as SVG, for both the screen and the sheet.
/** @import { Box, Edge, Entry, Placed, Point, Tooth } from "web/types.js" */
import { make, makeSvg, spaced } from "web/dom.js";
import { areaOf, clamp, grown, middleOf, pathOf, ringsOf, sizeOf } from "web/geometry.js";
import { colourOf } from "web/model.js";
import { Labels, LETTER, LINE, needsRing, RING } from "web/view/labels.js";
import { scoredName, toothName } from "web/words.js";

const SMALLEST_LETTER = 9; // pixels on the screen; teeth that are narrower than that have no numbers
const HANDLES = 10; // pixels on the screen round the chosen mark, which its name leaves free
const ROOM = 15_000; // square pixels of the screen that each finding needs for all of them to have their names

/** @param {string} text @param {Point} middle @param {number} size */
const label = (text, [x, y], size) => makeSvg("text", { x, y, "font-size": size }, text);

/** A line on a dark one, which shows on any background. @param {string} d */
export const casedPath = (d) => ["casing", "line"].map((kind) => makeSvg("path", { class: kind, d }));

/** @param {string} name */
export function swatch(name) {
  const made = make("i", { className: "swatch" });
  made.style.background = colourOf(name);
  return made;
}

/** A finding's name, with a line to it where the name is some way off. @param {Placed} finding @param {Labels} labels */
function nameOf(finding, labels, margin = 0) {
  const box = grown(finding.box, margin);
  const [x, y] = labels.beside(box, scoredName(finding));
  const [half, x2, y2] = [labels.line / 2, clamp(x, box[0], box[2]), clamp(y, box[1], box[3])];
  const leader = makeSvg("line", { x1: x, y1: clamp(y2, y - half, y + half), x2, y2 });
  return [...(Math.abs(y2 - y) > 2 * half ? [leader] : []), label(scoredName(finding), [x, y], LETTER / labels.scale)];
}

/**
 * Teeth's numbers get their places first, so that no finding's name covers one. Where the picture is too small for
 * the text, only the chosen mark has any.
 * @param {{teeth: Tooth[], findings: Placed[]}} marks
 * @param {number} scale The size of the image's pixels on the screen.
 * @param {Box} frame Text stays within it.
 * @param {{chosen?: string | null, tooth?: string}} focus Findings on other teeth than this are faint.
 */
export function markShapes({ teeth, findings }, scale, frame, { chosen, tooth } = {}) {
  const boxes = findings.map((finding) => finding.box);
  const labels = new Labels(boxes, scale, frame);
  const widths = teeth.map(({ box }) => sizeOf(box)[0] * scale).sort((a, b) => a - b);
  const incisor = widths[Math.floor(widths.length / 4)];
  const letter = clamp(0.45 * incisor, SMALLEST_LETTER, LETTER);
  const hasRoom = findings.length <= (areaOf(frame) * scale ** 2) / ROOM;

  /** @param {Placed} mark @param {string} kind @param {SVGElement[]} more */
  const group = (mark, kind, ...more) => {
    const kinds = spaced(kind, mark.state, mark.id === chosen && "chosen");
    return makeSvg("g", { class: kinds }, ...casedPath(pathOf(ringsOf(mark))), ...more);
  };
  const toothShapes = teeth.map((mark) => {
    const text = toothName(mark.tooth);
    if (incisor < 1.5 * SMALLEST_LETTER && mark.id !== chosen) return group(mark, "tooth");
    return group(mark, "tooth", label(text, labels.within(mark.box, text, letter), letter / scale));
  });
  const findingShapes = findings.map((mark) => {
    const [cx, cy] = middleOf(mark.box);
    const ring = needsRing(mark.box, scale) ? [makeSvg("circle", { cx, cy, r: RING / scale })] : [];
    const name = hasRoom || mark.id === chosen ? nameOf(mark, labels, mark.id === chosen ? HANDLES / scale : 0) : [];
    const made = group(mark, spaced("finding", tooth && mark.tooth !== tooth && "faint"), ...ring, ...name);
    made.style.color = colourOf(mark.class);
    return made;
  });
  return [...toothShapes, ...findingShapes];
}

/** R and L at the picture's edges, where its teeth have FDI numbers. @param {Entry} image @param {number} scale */
export function sideLetters({ sides, size: [width, height] }, scale) {
  if (!sides) return [];
  const inset = (2 * LINE) / scale;
  /** @param {string} letter @param {Edge} edge */
  const side = (letter, edge) => {
    const [x, y] = {
      left: [inset, height - inset],
      right: [width - inset, height - inset],
      top: [inset, inset / 2],
      bottom: [inset, height - inset],
    }[edge];
    const note = sides.assumed ? [label("assumed", [x, y + LINE / scale], (0.8 * LETTER) / scale)] : [];
    return makeSvg("g", { class: "side" }, label(letter, [x, y], (1.5 * LETTER) / scale), ...note);
  };
  return [side("R", sides.right), side("L", sides.left)];
}
