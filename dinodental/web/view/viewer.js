// All that the page of `predict` and the app have in common.
/** @import { Source } from "web/types.js" */
import { addCommand, listenToKeys } from "web/commands.js";
import { element } from "web/dom.js";
import { startNavigation } from "web/navigation.js";
import { state, update, watch } from "web/store.js";
import { activeTool, addTool } from "web/tools.js";
import { startChart } from "web/view/chart.js";
import { LOOK, startChoosing } from "web/view/choosing.js";
import { startDisplay } from "web/view/display.js";
import { startList } from "web/view/list.js";
import { startPanel } from "web/view/panel.js";
import { startPointer } from "web/view/pointer.js";
import { startRuler } from "web/view/ruler.js";
import { startSheet } from "web/view/sheet.js";
import { startStage } from "web/view/stage.js";
import { startViewport } from "web/view/viewport.js";

/** On a phone, the list and the side panel are out of sight until a button shows them. */
function startDrawers() {
  const toggle = (/** @type {string} */ name, /** @type {boolean | undefined} */ on = undefined) => {
    element(`show-${name}`).ariaPressed = String(document.body.classList.toggle(`with-${name}`, on));
  };
  for (const name of ["list", "panel"]) addCommand({ button: `show-${name}`, run: () => toggle(name) });
  element("images").addEventListener("click", () => toggle("list", false));
  watch(
    () => [state.id],
    () => toggle("list", false),
  );
}

/** @param {Source} source */
export function startViewer(source) {
  update({ source });
  addTool(LOOK);
  listenToKeys(() => activeTool().keys);
  startNavigation();
  startDrawers();
  startList();
  startChart();
  startViewport();
  startStage();
  startPointer();
  startChoosing();
  startRuler();
  startPanel();
  startDisplay();
  startSheet();
}
