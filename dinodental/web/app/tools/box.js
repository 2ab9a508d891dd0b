// Drawing a missed finding or tooth as a box.
/** @import { Point, Shape, Tool } from "web/types.js" */
import { addDrawn, inImage, leaveTool, preview, shaping } from "web/app/tools/common.js";
import { boxAround, grown } from "web/geometry.js";
import { state } from "web/store.js";
import { onScreen } from "web/view/viewport.js";

const HALF = 24; // pixels on the screen, of a box that Enter makes

/** @param {Point[]} corners @returns {Shape} */
const between = (...corners) => ({ box: boxAround(corners.map(inImage)), outline: [] });

/** @param {Shape} shape */
const add = async (shape) => (await addDrawn(shape)) && leaveTool();

function addInMiddle() {
  const { x, y } = state.view;
  const box = grown([x, y, x, y], onScreen(HALF));
  add(between(box.slice(0, 2), box.slice(2)));
}

/** @type {Tool} */
export const BOX = {
  id: "box",
  label: "Box",
  key: "b",
  icon: "M3.5 4.5h13v11h-13z",
  help: () => ["Drag a box round it."],
  drag: (start) => shaping((point) => between(start, point), add),
  draw: preview.draw,
  keys: { Enter: addInMiddle, Escape: leaveTool },
};
