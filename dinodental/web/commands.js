// Commands: what a button and its keys do. A key is named as in "a", "Delete", "Shift+ArrowLeft" or "Ctrl+Shift+z".
import { element, isDialogOpen, isTyping } from "web/dom.js";
import { watch } from "web/store.js";

/**
 * @typedef {object} Command
 * @property {() => unknown} run
 * @property {string} [button] The id of its button.
 * @property {string[]} [keys]
 * @property {() => unknown} [when] While this is false, the button is disabled and the keys do nothing.
 * @property {boolean} [repeats] Whether a key that is held runs it again.
 * @property {boolean} [anywhere] Whether its keys work in fields and dialogs too.
 */

/** @type {Map<string, Command>} */
const commands = new Map();

/** @param {Command} command */
export function addCommand(command) {
  for (const key of command.keys ?? []) commands.set(key, command);
  if (!command.button) return;
  const own = element(command.button);
  own.onclick = () => command.run();
  const isOff = () => Boolean(command.when && !command.when());
  watch(
    () => [isOff()],
    () => own.toggleAttribute("disabled", isOff()),
  );
}

/** @param {KeyboardEvent} event */
function keyName({ key, ctrlKey, metaKey, shiftKey }) {
  const control = ctrlKey || metaKey ? "Ctrl+" : "";
  const shift = shiftKey && (control || key.length > 1) ? "Shift+" : "";
  return control + shift + (key.length === 1 ? key.toLowerCase() : key);
}

/** @param {() => Record<string, () => unknown> | undefined} toolKeys The keys that go before the commands' own. */
export function listenToKeys(toolKeys) {
  document.addEventListener("keydown", (event) => {
    if (!event.key || event.altKey || event.isComposing) return; // a suggestion that is chosen has no key
    const name = keyName(event);
    const target = /** @type {HTMLElement} */ (event.target);
    const run = toolKeys()?.[name];
    const command = run ? { run } : commands.get(name);
    if (!command?.anywhere) {
      if (isDialogOpen() || (target.matches("[type=range]") && name.startsWith("Arrow"))) return;
      if (isTyping()) {
        if (name !== "Escape" && name !== "Enter") return;
        event.preventDefault();
        return target.blur();
      }
    }
    if (!command) return;
    event.preventDefault();
    if ((command.repeats || !event.repeat) && (!command.when || command.when())) command.run();
  });
  // A slider that was dragged would keep the arrows.
  document.addEventListener("pointerup", ({ target }) => {
    if (target instanceof HTMLInputElement && target.type === "range") target.blur();
  });
}
