// Finding and making elements. Text is only ever added as text, never as markup.

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const input = (id) => /** @type {HTMLInputElement} */ (element(id));
/** @param {string} id */
export const select = (id) => /** @type {HTMLSelectElement} */ (element(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function makeSvg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, className = "") => make("button", { onclick, className }, label);

/** @param {unknown[]} names Those that are false or empty are left out. */
export const spaced = (...names) => names.filter(Boolean).join(" ");

/**
 * Replaces an element's content. If one of its buttons had the focus, the new button in that place gets it.
 * @param {HTMLElement} parent
 * @param {(Node | string)[]} children
 */
export function fill(parent, children) {
  const place = [...parent.querySelectorAll("button")].findIndex((own) => own.matches(":focus"));
  parent.replaceChildren(...children);
  parent.querySelectorAll("button")[place]?.focus({ preventScroll: true });
}

/**
 * As `fill`, for an element that is hidden while it has no content.
 * @param {string} id
 * @param {(Node | string)[]} children
 */
export function fillOrHide(id, children) {
  fill(element(id), children);
  element(id).hidden = !children.some(Boolean);
}

/** @param {string} id @param {string[][]} options Each a value and its text. */
export function fillSelect(id, options, value = options[0]?.[0]) {
  select(id).replaceChildren(...options.map(([own, text]) => new Option(text ?? own, own)));
  select(id).value = value;
}

/**
 * The arrows and letters step through a closed list, and each step would be a choice. So the keyboard's choice counts
 * once the list is left, and Escape takes it back. After the pointer's choice, the keys are the page's again.
 * @param {string} id
 * @param {(value: string) => void} choose
 */
export function onChoice(id, choose) {
  const list = select(id);
  /** @type {string | null} The value before the first key. */
  let before = null;
  list.onpointerdown = () => (before = null);
  list.onkeydown = (event) => {
    before ??= list.value;
    if (event.key === "Escape") list.value = before;
  };
  list.onchange = () => {
    if (before !== null) return;
    choose(list.value);
    list.blur();
  };
  list.onblur = () => {
    if (before !== null && before !== list.value) choose(list.value);
    before = null;
  };
}

/** Whether keys go to a field or a list. */
export const isTyping = () => Boolean(document.activeElement?.matches("select, [type=text], [type=search]"));

export const isDialogOpen = () => Boolean(document.querySelector("dialog[open]"));
