// The tools, of which one is in use. A new tool is a module that describes a `Tool` and hands it to `addTool`.
/** @import { Tool } from "web/types.js" */
import { addCommand } from "web/commands.js";
import { make, makeSvg } from "web/dom.js";
import { openReview, state, update, watch } from "web/store.js";

/** @type {Map<string, Tool>} */
const tools = new Map();

export const activeTool = () => /** @type {Tool} */ (tools.get(state.tool));

/** Has the tool's handles and help drawn again. */
export const redrawTool = () => update({ sketch: state.sketch + 1 });

/** Whatever leaves the image or the tool calls this first, and goes on only if it gives true. */
export async function finishWork() {
  const { work } = activeTool();
  return !work?.exists() || work.finish();
}

/** @param {string} id */
export async function useTool(id) {
  if (id === state.tool || !(await finishWork())) return;
  update({ tool: id });
  activeTool().enter?.();
}

/** @param {Tool} tool @param {HTMLElement} [toolbar] Where its button goes, if it has one. */
export function addTool(tool, toolbar) {
  tools.set(tool.id, tool);
  if (!toolbar) return;
  const icon = makeSvg("svg", { class: "icon", viewBox: "0 0 20 20" }, makeSvg("path", { d: tool.icon }));
  const title = `${tool.label}: ${tool.key.toUpperCase()}`;
  const own = make("button", { id: tool.id, title, ariaLabel: tool.label }, icon, make("span", {}, tool.label));
  toolbar.append(own);
  addCommand({ button: tool.id, keys: [tool.key], run: () => useTool(tool.id), when: openReview });
  watch(
    () => [state.tool],
    () => (own.ariaPressed = String(state.tool === tool.id)),
  );
}
