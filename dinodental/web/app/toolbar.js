// The tools for correcting, and the help of the one in use.
import { ASSISTED } from "web/app/tools/assisted.js";
import { BOX } from "web/app/tools/box.js";
import { BRUSH, ERASER } from "web/app/tools/brush.js";
import { OUTLINE } from "web/app/tools/outline.js";
import { POINTS } from "web/app/tools/points.js";
import { SELECT } from "web/app/tools/select.js";
import { addCommand } from "web/commands.js";
import { element, fillOrHide, fillSelect, onChoice } from "web/dom.js";
import { chosenMark } from "web/findings.js";
import { CLASS_NAMES, MODEL } from "web/model.js";
import { state, watch } from "web/store.js";
import { activeTool, addTool, redrawTool } from "web/tools.js";
import { look } from "web/view/viewport.js";

export function startToolbar() {
  addCommand({ button: "actual", keys: ["1"], run: () => look([state.view.x, state.view.y], 1) });
  if (!MODEL.shapes) return;
  const assisted = MODEL.task === "detect" ? [] : [ASSISTED];
  for (const tool of [SELECT, BOX, ...assisted, OUTLINE, POINTS, BRUSH, ERASER]) addTool(tool, element("tool-buttons"));
  fillSelect("drawn", [...CLASS_NAMES.map((name) => [name]), ...(MODEL.hasTeeth ? [["", MODEL.toothClass]] : [])]);
  onChoice("drawn", redrawTool);
  const help = () => activeTool().help?.() ?? [];
  const wording = () => help().map((part) => (typeof part === "string" ? part : part.textContent));
  watch(
    () => [state.tool, chosenMark()?.id, wording().join()],
    () => fillOrHide("hint", help()),
  );
  addEventListener("beforeunload", (event) => activeTool().work?.exists() && event.preventDefault());
}
