// Measuring a distance on the picture. Nothing is stored.
/** @import { Point, Tool } from "web/types.js" */
import { addCommand } from "web/commands.js";
import { element, fillOrHide, makeSvg, spaced } from "web/dom.js";
import { middleOf, minus } from "web/geometry.js";
import { inMillimetres } from "web/measuring.js";
import { openImage, state, update, watch, whichPicture } from "web/store.js";
import { addTool, redrawTool, useTool } from "web/tools.js";
import { LETTER, LINE } from "web/view/labels.js";
import { casedPath } from "web/view/marks.js";
import { onScreen } from "web/view/viewport.js";

/** @type {Point[]} */
let ends = [];

/** @param {Point[]} points */
function show(...points) {
  ends = points;
  redrawTool();
}

function draw() {
  const step = ends.length ? inMillimetres(openImage(), minus(ends[1], ends[0])) : null;
  if (!step) return [];
  const [x, y] = middleOf(ends.flat());
  const place = { x, y: y - onScreen(LINE), "font-size": onScreen(LETTER) };
  const dots = ends.map(([cx, cy]) => makeSvg("circle", { class: "handle", cx, cy, r: onScreen(2.5) }));
  const length = makeSvg("text", place, `${Math.hypot(...step).toFixed(1)} mm`);
  return [...casedPath(`M${ends.flat().join(" ")}`), ...dots, length];
}

const leave = () => useTool("select");
const isInUse = () => state.tool === RULER.id;
const spacing = () => openImage()?.spacing;

/** @type {Tool} */
const RULER = {
  id: "ruler",
  label: "Ruler",
  key: "m",
  icon: "",
  drag: (start) => ({ move: (point) => show(start, point), cancel: show }),
  draw,
  enter: show,
  keys: { Escape: leave },
};

function drawControls() {
  if (isInUse() && !spacing()) update({ tool: "select" });
  Object.assign(element("ruler"), { hidden: !spacing(), ariaPressed: String(isInUse()) });
  fillOrHide("ruler-help", [isInUse() ? spaced("Drag from one point to another.", spacing()?.note) : ""]);
  fillOrHide("size-note", [spacing()?.note ?? ""]);
}

export function startRuler() {
  addTool(RULER);
  addCommand({
    button: "ruler",
    keys: [RULER.key],
    run: () => (isInUse() ? leave() : useTool("ruler")),
    when: spacing,
  });
  watch(whichPicture, show);
  watch(() => [state.tool, spacing()?.note], drawControls);
}
