// A box becomes an outline, by a model on the server. Clicks then add to it and take away from it.
/** @import { Box, Point, Tool } from "web/types.js" */
import { reshape } from "web/app/edits.js";
import { same } from "web/app/merging.js";
import { request } from "web/app/server.js";
import { addDrawn, handle, inImage, leaveTool, preview, shapedMark, shaping } from "web/app/tools/common.js";
import { button } from "web/dom.js";
import { boxAround, cornersOf, encloses, shapeOf } from "web/geometry.js";
import { causeOf, notify } from "web/messages.js";
import { state, whichPicture } from "web/store.js";
import { redrawTool } from "web/tools.js";

/** @typedef {{box: Box, clicks: [number, number, boolean][]}} Prompt */

/** @type {{mark: string, outline: Point[][], prompt: Prompt} | null} What made the last outline. */
let last = null;
/** @type {Promise<unknown> | null} The outlines in the making, which are made in turn. */
let pending = null;
let readiness = /** @type {"" | "loading" | "ready"} */ ("");
let problem = "";

async function getReady() {
  if (readiness) return;
  [readiness, problem] = ["loading", ""];
  redrawTool();
  await request("POST", "outlining").catch((error) => (problem = causeOf(error)));
  readiness = problem ? "" : "ready";
  redrawTool();
}

/** The prompt behind the chosen mark, or its box if anything else has shaped it since. @returns {Prompt | null} */
function promptOfChosen() {
  const mark = shapedMark();
  if (!mark) return null;
  return last?.mark === mark.id && same(last.outline, mark.outline) ? last.prompt : { box: mark.box, clicks: [] };
}

/** @param {Prompt} prompt @param {boolean} isNew Whether it makes a mark, or reshapes the chosen one. */
async function outline(prompt, isNew) {
  const [picture, mark] = [whichPicture().join(), isNew ? null : shapedMark()];
  if (isNew) preview.show([cornersOf(prompt.box)]);
  try {
    const shape = shapeOf((await request("POST", `images/${state.id}/outline`, prompt)).content.outline);
    if (picture !== whichPicture().join() || !(await (mark ? reshape(mark, shape) : addDrawn(shape)))) return;
    last = { mark: mark?.id ?? state.chosen ?? "", outline: shape.outline, prompt };
  } catch (error) {
    notify(causeOf(error));
  } finally {
    preview.show(null);
  }
}

/** @param {() => unknown} work */
function inTurn(work) {
  const own = Promise.resolve(pending)
    .then(work)
    .then(() => {
      if (pending === own) pending = null;
      redrawTool();
    });
  pending = own;
  redrawTool();
}

/** A click within the outline takes that part away, and one outside adds it. @param {Point} [point] */
function refine(point) {
  inTurn(() => {
    const [prompt, mark] = [promptOfChosen(), shapedMark()];
    if (!prompt || !mark) return;
    const clicks = point ? [[...inImage(point), !encloses(mark.outline, point)]] : [];
    return outline({ ...prompt, clicks: /** @type {Prompt["clicks"]} */ ([...prompt.clicks, ...clicks]) }, false);
  });
}

function help() {
  const mark = shapedMark();
  if (problem) return [problem];
  if (readiness === "loading") return ["Getting the outlining model. The first time, that is a download of 156 MB…"];
  if (pending) return ["Outlining…"];
  if (mark?.outline.length) return ["Click to add a part or to take one away, or drag the next box."];
  return ["Drag a tight box round it.", ...(mark ? [button("Outline the chosen box", () => refine())] : [])];
}

/** @type {Tool} */
export const ASSISTED = {
  id: "assisted",
  label: "Auto",
  key: "s",
  icon: "M3 7V3h4M13 3h4v4M17 13v4h-4M7 17H3v-4M10 6.5a3.5 3.5 0 1 0 .01 0",
  enter: getReady,
  help,
  drag: (start) =>
    shaping(
      (point) => ({ box: boxAround([start, point].map(inImage)), outline: [] }),
      ({ box }) => inTurn(() => outline({ box, clicks: [] }, true)),
    ),
  tap: refine,
  draw: () => [
    ...preview.draw(),
    ...(promptOfChosen()?.clicks ?? []).map(([x, y, isOn]) => handle([x, y], 4, isOn ? "handle picked" : "handle")),
  ],
  keys: { Enter: leaveTool, Escape: leaveTool },
  work: {
    exists: () => Boolean(pending),
    finish: () => Promise.resolve(pending).then(() => true),
    undo() {},
    discard() {},
  },
};
