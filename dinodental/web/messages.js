// Telling the reader something, and asking.
import { button, element, make } from "web/dom.js";

const NOTICE_MS = 8000;
let timer = 0;

/** @param {string} text With none, the last notice goes. */
export function notify(text) {
  const notice = element("notice");
  Object.assign(notice, { textContent: text, hidden: !text, onclick: () => notify("") });
  clearTimeout(timer);
  timer = setTimeout(() => (notice.hidden = true), NOTICE_MS);
}

/** @param {unknown} error */
export const causeOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Resolves to the answer that was chosen, or to "" after Escape. The first answer is the default, and must be safe.
 * @param {string} title
 * @param {(Node | string)[]} content
 * @param {string[]} answers
 * @param {string} [className]
 * @returns {Promise<string>}
 */
export function ask(title, content, answers, className = "") {
  const buttons = answers.map((answer, place) => button(answer, () => (chosen = answer), place ? "" : "primary"));
  const form = make("form", { method: "dialog" }, make("h1", {}, title), make("p", {}, ...content));
  const dialog = make("dialog", { className: `question ${className}`, ariaLabel: title }, form);
  let chosen = "";
  for (const other of buttons.slice(1)) other.formNoValidate = true;
  form.append(make("div", { className: "row" }, ...buttons));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    const answer = (/** @type {Event} */ event) => {
      event.preventDefault();
      dialog.close();
      dialog.remove();
      resolve(event.type === "submit" ? chosen : "");
    };
    Object.assign(form, { onsubmit: answer });
    Object.assign(dialog, { onclose: answer });
  });
}
