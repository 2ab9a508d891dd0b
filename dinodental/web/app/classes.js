// Saying what to mark, and adding, renaming and merging classes. The page is loaded anew for each such change.
import { refresh, request } from "web/app/server.js";
import { isUploading, keepAccounts } from "web/app/uploads.js";
import { addCommand } from "web/commands.js";
import { isDialogOpen, isTyping, make } from "web/dom.js";
import { ask, causeOf, notify } from "web/messages.js";
import { CLASS_NAMES, MODEL } from "web/model.js";
import { state, watch } from "web/store.js";
import { activeTool, finishWork } from "web/tools.js";
import { nameKey } from "web/words.js";

const TASKS = {
  detect: "Boxes",
  instance: "Outlines",
  classify: "One class for each image",
  multilabel: "Any number of classes for each image",
};

/** @param {string} ariaLabel @param {string[][]} options Each a value and its text. */
const listOf = (ariaLabel, options) =>
  make("select", { ariaLabel }, ...options.map(([value, text]) => new Option(text, value)));

/** @param {string} path @param {object} content @param {() => unknown} askAgain */
async function send(path, content, askAgain) {
  try {
    await request("POST", path, content);
    await refresh();
  } catch (error) {
    if ((await ask("The classes were not changed", [causeOf(error)], ["Go back", "Cancel"])) === "Go back") askAgain();
  }
}

async function setUp(
  task = listOf("What to mark", Object.entries(TASKS)),
  names = make("textarea", {
    ariaLabel: "Class names",
    placeholder: "Class names, one a line",
    required: true,
    rows: 5,
  }),
) {
  const text =
    "You can add, rename and merge classes later. If you have label files, choose Later, and drop them with their images.";
  if ((await ask("What do you want to mark?", [text, task, names], ["Start", "Later"])) !== "Start") return;
  const lines = names.value.split("\n").filter((line) => line.trim());
  await send("classes", { task: task.value, names: lines }, () => setUp(task, names));
}

/** @param {string} old @param {string} other Resolves to whether the reader agrees. */
async function mayMerge(old, other) {
  const text = `Every ${old} becomes a ${other}, also in signed images. This cannot be undone.`;
  return (await ask(`Merge ${old} into ${other}?`, [text], ["Cancel", "Merge"])) === "Merge";
}

async function change(
  which = listOf("Change", [["", "Add a class"], ...CLASS_NAMES.map((name) => [name, `Rename ${name}`])]),
  name = make("input", { type: "text", ariaLabel: "Name", placeholder: "Name", required: true }),
) {
  const text = "To merge two classes, give one the name of the other.";
  if ((await ask("Classes", [text, which, name], ["Save", "Cancel"])) !== "Save") return;
  const [old, again] = [which.value, () => change(which, name)];
  const other = CLASS_NAMES.find((own) => own !== old && nameKey(own) === nameKey(name.value));
  if (!old && other) notify(`${other} is a class already.`);
  else if (!old) await send("classes", { task: MODEL.task, names: [name.value] }, again);
  else if (!other || (await mayMerge(old, other))) {
    await send("classes/rename", { old, new: name.value, merge: Boolean(other) }, again);
  }
}

/** The classes or the model may have changed in any window. Nothing is taken from under the reader's hands. */
function reloadIfBehind() {
  if (!state.heard || state.edition === MODEL.edition) return;
  if (state.unsaved || state.dragging || isUploading() || isDialogOpen() || activeTool().work?.exists() || isTyping())
    return;
  keepAccounts();
  location.reload();
}

export function startClasses() {
  addCommand({ button: "change-classes", run: async () => (await finishWork()) && (MODEL.task ? change() : setUp()) });
  watch(() => [state.heard], reloadIfBehind);
  if (!MODEL.task) setUp();
}
