// Adding to the chosen mark's outline with a brush, and erasing from it. With no mark chosen, the brush paints a new one.
/** @import { Point, Tool } from "web/types.js" */
import * as clipper from "clipper2-ts";
import { reshape } from "web/app/edits.js";
import { addDrawn, hasArea, leaveTool, shapedMark } from "web/app/tools/common.js";
import { make, makeSvg } from "web/dom.js";
import { cornersOf, ringsOf, shapeOf } from "web/geometry.js";
import { notify } from "web/messages.js";
import { imageSize } from "web/store.js";
import { redrawTool } from "web/tools.js";
import { chooseAt } from "web/view/choosing.js";
import { onScreen } from "web/view/viewport.js";

const UNITS = 100; // in a pixel, since the library works in whole numbers
const SMOOTHNESS = 0.02; // of the brush's radius, by which its trace may differ from a curve
const { EvenOdd } = clipper.FillRule;

const size = make("input", { type: "range", min: "4", max: "80", step: "4", value: "20", oninput: redrawTool });
const sizeField = make("label", {}, "Size", size);
const radius = () => onScreen(size.valueAsNumber / 2);

/** @type {Point[]} */
let stroke = [];
/** @type {Point | null} */
let cursor = null;

/** @param {Point[][]} rings */
const toPaths = (rings) =>
  rings.map((ring) => ring.map(([x, y]) => ({ x: Math.round(x * UNITS), y: Math.round(y * UNITS) })));

/** The area that the brush covered, within the image. @param {Point[]} points */
function traceOf(points) {
  const [width, tolerance] = [radius() * UNITS, SMOOTHNESS * radius() * UNITS];
  const line = clipper.simplifyPaths(toPaths([points]), tolerance, false);
  const trace = clipper.inflatePaths(line, width, clipper.JoinType.Round, clipper.EndType.Round, 2, tolerance);
  return clipper.intersect(trace, toPaths([cornersOf([0, 0, ...imageSize()])]), EvenOdd);
}

/** @param {Point[]} points @param {boolean} erases */
function paint(points, erases) {
  const mark = shapedMark();
  const [before, trace] = [toPaths(mark ? ringsOf(mark) : []), traceOf(points)];
  const changed = erases ? clipper.intersect(trace, before, EvenOdd) : clipper.difference(trace, before, EvenOdd);
  if (!changed.length) return;
  const after = erases ? clipper.difference(before, trace, EvenOdd) : clipper.union(before, trace, EvenOdd);
  const shape = shapeOf(after.map((path) => path.map(({ x, y }) => [x / UNITS, y / UNITS])));
  if (hasArea(shape.box)) mark ? reshape(mark, shape) : addDrawn(shape);
  else if (erases) notify("That would leave nothing of it. To remove it, reject it.");
}

/** @param {Point[]} points @param {Point | null} at */
function show(points, at) {
  [stroke, cursor] = [points, at];
  redrawTool();
}

/** @param {number} steps */
function resize(steps) {
  size.stepUp(steps);
  redrawTool();
}

/** @param {boolean} erases @returns {Omit<Tool, "id" | "label" | "key" | "icon">} */
function brush(erases) {
  const canPaint = () => !erases || shapedMark();
  const helps = erases
    ? ["Click a finding or a tooth, to erase from it.", "Paint over what is too much."]
    : ["Paint a new one. To add to one, choose it first.", "Paint what it lacks."];
  return {
    help: () => [helps[shapedMark() ? 1 : 0], sizeField],
    hover: (point) => show([], point),
    tap: (point, reach) => (canPaint() ? paint([point], erases) : chooseAt(point, reach)),
    drag(start) {
      if (!canPaint()) return null;
      const points = [start];
      return {
        move(point) {
          points.push(point);
          show(points, point);
        },
        end() {
          show([], null);
          paint(points, erases);
        },
        cancel: () => show([], null),
      };
    },
    draw() {
      const d = `M${stroke.flat().join(" ")}`;
      const path = makeSvg("path", {
        class: erases ? "stroke erased" : "stroke",
        d: stroke.length ? d : "",
        "stroke-width": 2 * radius(),
      });
      return cursor ? [path, makeSvg("circle", { class: "cursor", cx: cursor[0], cy: cursor[1], r: radius() })] : [];
    },
    keys: { "[": () => resize(-1), "]": () => resize(1), Escape: leaveTool },
  };
}

/** @type {Tool} */
export const BRUSH = {
  id: "brush",
  label: "Brush",
  key: "f",
  icon: "M16.5 3.5l-7 8-1.5-1.5zM7 11.5c-3 0-2 3.5-4 4.5 3 1 6.5 0 5.5-3z",
  ...brush(false),
};
/** @type {Tool} */
export const ERASER = {
  id: "eraser",
  label: "Erase",
  key: "g",
  icon: "M7 16l-3.5-4 8-8 5 5-7 7zM7.5 8l5 5M9 16h8",
  ...brush(true),
};
