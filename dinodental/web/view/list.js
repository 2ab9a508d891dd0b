// The list of images, with its search. Only the rows in sight exist, so thousands cost no more than a few.
/** @import { Entry } from "web/types.js" */
import { addCommand } from "web/commands.js";
import { element, fillSelect, input, make, onChoice, spaced } from "web/dom.js";
import { nothingFound, visible, withheld } from "web/findings.js";
import { clamp } from "web/geometry.js";
import { CLASS_NAMES, MODEL } from "web/model.js";
import { arrange, arranged, goTo } from "web/navigation.js";
import { openImage, state, watch } from "web/store.js";
import { counted, dateOf } from "web/words.js";

const ROW = 72; // pixels high
const SPARE = 4; // rows beyond each end

/** @type {Map<string, HTMLButtonElement>} */
let rows = new Map();

/** @param {Entry} image */
function caption(image) {
  if (image.damage) return "Damaged";
  if (image.blind) return image.reviewed ? "✓ You have read it" : "You have not read it";
  if (image.to_settle) return "Readings to settle";
  if (image.yardstick && !image.touched) return "Yardstick";
  const shown = visible(image);
  const hidden = image.reviewed ? 0 : withheld(image).length;
  let text = [...new Set(shown.map((finding) => finding.class))].join(", ");
  if (MODEL.shapes) text = `${shown.length}: ${text}`;
  if (hidden) text = shown.length ? `${text} · ${hidden} hidden` : `${hidden} hidden`;
  else if (!shown.length && image.message && !image.reviewed) return "Unfamiliar image";
  else if (!shown.length) {
    text = MODEL.hasTeeth && !CLASS_NAMES.length ? counted(image.teeth, "tooth", "teeth") : nothingFound(image, image);
  }
  return spaced(image.reviewed && "✓", image.message && "Unfamiliar ·", text);
}

/** @param {string} id */
function newRow(id) {
  const parts = ["name", "facts", "caption"].map((className) => make("span", { className }));
  const row = make("button", { onclick: () => goTo(id) }, make("img", { alt: "" }), ...parts);
  row.style.height = `${ROW - 2}px`;
  return row;
}

/** A row is kept and filled anew, so that a click on it outlasts a change. @param {string} id @param {number} place */
function rowAt(id, place) {
  const image = /** @type {Entry} */ (state.images.get(id));
  const row = rows.get(id) ?? newRow(id);
  const thumbnail = /** @type {HTMLImageElement} */ (row.firstChild);
  const url = state.source.thumbnail(image);
  const hasFailed = thumbnail.complete && !thumbnail.naturalWidth;
  if (thumbnail.getAttribute("src") !== url || (hasFailed && !state.away)) thumbnail.src = url;
  const facts = [image.patient || image.header_code, image.added && dateOf(image.added)].filter(Boolean).join(" · ");
  for (const [part, text] of [image.name, facts, caption(image)].entries()) row.children[part + 1].textContent = text;
  row.title = image.name;
  row.className = spaced(image.damage && "damaged", image.message && "unfamiliar", image.reviewed && "reviewed");
  row.ariaCurrent = String(id === state.id);
  row.style.top = `${place * ROW}px`;
  return row;
}

function drawRows() {
  const [list, holder] = [element("images"), element("rows")];
  holder.style.height = `${state.order.length * ROW}px`;
  const first = Math.max(0, Math.floor(list.scrollTop / ROW) - SPARE);
  const ids = state.order.slice(first, first + Math.ceil(list.clientHeight / ROW) + 2 * SPARE);
  for (const [id, row] of rows) if (!ids.includes(id)) row.remove();
  rows = new Map(ids.map((id, place) => [id, rowAt(id, first + place)]));
  for (const [place, row] of [...rows.values()].entries()) {
    if (holder.children[place] !== row) holder.insertBefore(row, holder.children[place] ?? null);
  }
  element("no-match").hidden = state.order.length > 0 || !state.images.size;
}

function scrollToOpenImage() {
  const list = element("images");
  const top = Math.max(0, state.order.indexOf(state.id ?? "")) * ROW;
  list.scrollTop = clamp(list.scrollTop, top + ROW - list.clientHeight, top);
}

function drawPosition() {
  const place = state.order.indexOf(state.id ?? "");
  element("name").textContent = element("name").title = openImage()?.name ?? "";
  element("position").textContent = `${place < 0 ? "–" : place + 1} of ${state.order.length}`;
}

/** Whether sorting and filtering again would change the list. */
function isOutdated() {
  return arranged(state.images.values()).join() !== state.order.join();
}

export function startList() {
  const options = (/** @type {string[]} */ names) => names.map((name) => [name]);
  fillSelect("filter", options(Object.keys(state.source.filters)), state.query.filter);
  fillSelect("sort", options(Object.keys(state.source.sorts)), state.query.sort);
  fillSelect("with-class", [["", "Any class"], ...options(CLASS_NAMES)], state.query.class);
  onChoice("filter", (filter) => arrange({ filter }));
  onChoice("sort", (sort) => arrange({ sort }));
  onChoice("with-class", (name) => arrange({ class: name }));
  const search = input("search");
  search.oninput = () => arrange({ search: search.value });
  search.onkeydown = (event) => void (event.key === "Enter" && goTo(state.order[0]));
  addCommand({ keys: ["/"], run: () => search.select() });
  addCommand({ button: "rearrange", run: () => arrange() });

  element("images").onscroll = drawRows;
  new ResizeObserver(drawRows).observe(element("images"));
  watch(() => [state.images, state.order, state.id, state.threshold, state.hiddenClasses, state.away], drawRows);
  watch(() => [state.id, state.query], scrollToOpenImage);
  watch(() => [openImage(), state.order], drawPosition);
  watch(
    () => [state.images, state.order, state.threshold, state.suggested],
    () => element("rearrange").toggleAttribute("disabled", !isOutdated()),
  );
}
