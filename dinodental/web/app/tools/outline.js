// Drawing a missed finding or tooth as an outline: in one stroke, or corner by corner.
/** @import { Point, Tool } from "web/types.js" */
import { addDrawn, handle, hasArea, inImage, leaveTool } from "web/app/tools/common.js";
import { button } from "web/dom.js";
import { boxAround, distance, shapeOf } from "web/geometry.js";
import { ask } from "web/messages.js";
import { redrawTool } from "web/tools.js";
import { casedPath } from "web/view/marks.js";
import { onScreen } from "web/view/viewport.js";

const STEP = 3; // pixels on the screen between two points at least

/** @type {Point[][]} The points of each click or stroke so far. */
let strokes = [];

/** @param {Point[][]} next */
function setStrokes(next) {
  strokes = next.filter((stroke) => stroke.length);
  redrawTool();
}

/** @param {Point} point */
function isNew(point) {
  const last = strokes.at(-1)?.at(-1);
  return !last || distance(last, inImage(point)) >= onScreen(STEP);
}

const isWhole = () => strokes.flat().length > 2 && hasArea(boxAround(strokes.flat()));

/** @param {Point} point @param {number} reach */
const closes = (point, reach) => isWhole() && distance(point, strokes[0][0]) <= reach;

async function finish() {
  const answers = ["Go on drawing", "Discard it"];
  const isDone = isWhole()
    ? await addDrawn(shapeOf([strokes.flat()]))
    : (await ask("This outline is not finished", ["It needs three corners at least."], answers)) === answers[1];
  if (isDone) setStrokes([]);
  return isDone;
}

function discard() {
  setStrokes([]);
  leaveTool();
}

/** @type {Tool} */
export const OUTLINE = {
  id: "outline",
  label: "Outline",
  key: "d",
  icon: "M4 7l6-3.5 6.5 4-2 8H6z",
  help: () =>
    strokes.length
      ? ["Click the next corner, or the first to finish.", button("Finish", leaveTool), button("Discard", discard)]
      : ["Trace round it, or click its corners."],
  tap(point, reach) {
    if (closes(point, reach)) leaveTool();
    else if (isNew(point)) setStrokes([...strokes, [inImage(point)]]);
  },
  drag(start, reach) {
    const earlier = strokes;
    const stroke = isNew(start) ? [inImage(start)] : [];
    return {
      move(point) {
        if (isNew(point)) stroke.push(inImage(point));
        setStrokes([...earlier, stroke]);
      },
      // A stroke that starts an outline is the whole of it.
      end: (point) => (earlier.length ? closes(point, reach) : isWhole()) && leaveTool(),
      cancel: () => setStrokes(earlier),
    };
  },
  draw: () =>
    strokes.length ? [...casedPath(`M${strokes.flat(2).join(" ")}`), ...strokes.map(([first]) => handle(first))] : [],
  keys: { Enter: leaveTool, Escape: discard },
  work: {
    exists: () => strokes.length > 0,
    finish,
    undo: () => setStrokes(strokes.slice(0, -1)),
    discard: () => setStrokes([]),
  },
};
