// Sending files to the server, and the list that accounts for each of them.
/** @import { Dropped } from "web/app/dropping.js" */
/** @import { PackedEntry } from "web/types.js" */
import { listenForFiles } from "web/app/dropping.js";
import { askForName } from "web/app/reader.js";
import { byReader, hasStatus, pause, refresh, request, STATUS } from "web/app/server.js";
import { addCommand } from "web/commands.js";
import { button, element, isDialogOpen, isTyping, make, spaced } from "web/dom.js";
import { causeOf } from "web/messages.js";
import { MODEL } from "web/model.js";
import { goTo } from "web/navigation.js";
import { openReview, state, update } from "web/store.js";
import { activeTool } from "web/tools.js";
import { byName, counted } from "web/words.js";

const LITTER = /(^|\/)(\.|__MACOSX\/|(Thumbs\.db|desktop\.ini|DICOMDIR)$)/;
const LABELS = /\.(json|jsonl|ndjson|xml|txt|ya?ml|csv|tsv|xlsx)$/i;
const MASKS = /(^|[/_ -])(masks?|labels?|annotations?)([/_ .-]|$)/i;
const STORAGE = "dinodental uploads";
const OUTCOMES = {
  failed: "unreadable",
  notes: "to note",
  known: "already here",
  added: "added",
  passed: "passed over",
};

/** @typedef {{id: string, files: Dropped[], sent: number}} LabelledDrop Its files are read together. */

/** @type {(Dropped & {drop?: LabelledDrop})[]} The first is being sent. */
const waiting = [];
let progress = { done: 0, began: 0 };
/** @type {{id: string | null, findings: unknown, teeth: unknown} | null} What was open at the drop, until a new image opens. */
let atDrop = null;

function drawProgress() {
  const { done, began } = progress;
  const seconds = (((Date.now() - began) / done) * waiting.length) / 1000;
  const left = seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
  const total = done + waiting.length;
  element("uploads").hidden = false;
  element("uploaded").textContent = waiting.length
    ? spaced(`Adding ${done + 1} of ${total}`, done > 1 && `· ${left} left`)
    : counted(element("uploads").querySelectorAll("li").length, "file");
  Object.assign(element("uploading"), { max: total, value: done, hidden: !waiting.length });
  update({});
}

/** @param {keyof typeof OUTCOMES} outcome @param {(Node | string)[]} content */
function account(outcome, ...content) {
  const group = element(`uploads-${outcome}`);
  const [summary, list] = group.children;
  list.append(make("li", {}, ...content));
  summary.textContent = `${list.childElementCount} ${OUTCOMES[outcome]}`;
  group.hidden = false;
}

function dismiss() {
  element("uploads").hidden = true;
  for (const group of element("uploads").querySelectorAll("details")) {
    group.hidden = true;
    group.children[1].replaceChildren();
  }
}

/** An image that is sent twice is stored once, so it is sent again while the server is busy or away. @param {Dropped} dropped */
async function send({ name, file }, path = "images") {
  const own = await file();
  if (own.size > MODEL.megabytes * 2 ** 20) {
    throw new Error(`is above the limit of ${MODEL.megabytes} MB. Save it at a smaller size.`);
  }
  const form = new FormData();
  form.append("image", new Blob([await own.arrayBuffer()]), name); // or a file that is gone would look like an outage
  for (;;) {
    try {
      return await request("POST", path, form);
    } catch (error) {
      if (!hasStatus(error, STATUS.away, STATUS.busy)) throw error;
      await pause();
    }
  }
}

/** Nothing is taken from under a reader who has gone on working since the drop. @param {string} id */
function openIfIdle(id) {
  const review = openReview();
  const isUntouched =
    atDrop?.id === state.id &&
    (!atDrop.findings || (atDrop.findings === review?.findings && atDrop.teeth === review?.teeth));
  atDrop = null;
  if (isUntouched && !(isTyping() || isDialogOpen() || state.dragging || activeTool().work?.exists())) goTo(id);
}

/** @param {Dropped} dropped */
async function add(dropped) {
  if (LITTER.test(dropped.name)) return account("passed", `${dropped.name}: is a hidden or system file.`);
  try {
    /** @type {{status: number, content: PackedEntry}} */
    const { status, content: image } = await send(dropped);
    const link = (/** @type {string} */ text) => button(text, () => goTo(image.id), "link");
    const isNew = status === STATUS.created;
    await refresh();
    if (isNew) account("added", link(dropped.name));
    else account("known", ...(image.name === dropped.name ? [] : [`${dropped.name} is `]), link(image.name));
    if (isNew || progress.done + waiting.length === 1) openIfIdle(image.id);
  } catch (error) {
    const cause = causeOf(error);
    account("failed", cause.startsWith(dropped.name) ? cause : `${dropped.name}: ${cause}`);
  }
}

/** Where there turn out to be no labels to take, the images are added by themselves. @param {LabelledDrop} drop */
async function readLabels({ id, files }) {
  try {
    /** @type {{content: {images: {name: string, id: string, is_new: boolean, note: string}[], warnings: string[]}}} */
    const { content } = await request("POST", `drops/${id}/add?${byReader()}&count=${files.length}`);
    await refresh();
    for (const warning of content.warnings) account("notes", warning);
    for (const { name, id: key, is_new: isNew, note } of content.images) {
      if (key)
        account(
          isNew ? "added" : "known",
          button(name, () => goTo(key), "link"),
          note && ` ${note}.`,
        );
      else account("failed", note);
    }
    if (!content.images.length) for (const file of files) waiting.push(file);
  } catch (error) {
    account("failed", `The labels were not read. ${causeOf(error)}`);
    for (const file of files) {
      if (LABELS.test(file.name) || MASKS.test(file.name)) account("passed", `${file.name}: is named as labels are.`);
      else waiting.push(file);
    }
  }
}

/** @param {Dropped} dropped @param {LabelledDrop} drop */
async function addTo(dropped, drop) {
  await send(dropped, `drops/${drop.id}`).catch((error) => account("failed", `${dropped.name}: ${causeOf(error)}`));
  if (++drop.sent === drop.files.length) await readLabels(drop);
}

/** Null unless some of the files may be the labels of others, and there is a name to sign them with. @param {Dropped[]} dropped */
async function labelledDrop(dropped) {
  const files = dropped.filter(({ name }) => !LITTER.test(name));
  const hasLabels = files.some(({ name }) => LABELS.test(name) || MASKS.test(name));
  if (!hasLabels || files.length < 2 || !(state.reader || (await askForName()))) return null;
  return { id: crypto.getRandomValues(new BigUint64Array(1))[0].toString(36), files, sent: 0 };
}

/** @param {Dropped[]} files */
async function upload(files) {
  const drop = await labelledDrop(files);
  const isSending = isUploading();
  for (const file of files.toSorted((a, b) => byName(a.name, b.name))) {
    waiting.push(drop && !LITTER.test(file.name) ? { ...file, drop } : file);
  }
  if (isSending) return;
  if (!element("patient").matches(":focus")) /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
  atDrop = { id: state.id, findings: openReview()?.findings, teeth: openReview()?.teeth };
  for (progress = { done: 0, began: Date.now() }; waiting.length; progress.done++) {
    drawProgress();
    await (waiting[0].drop ? addTo(waiting[0], waiting[0].drop) : add(waiting[0]));
    waiting.shift();
  }
  drawProgress();
}

export const isUploading = () => waiting.length > 0;

/** Lets the list outlast the reload that new classes bring. */
export function keepAccounts() {
  const lines = Object.keys(OUTCOMES).flatMap((outcome) =>
    [...element(`uploads-${outcome}`).querySelectorAll("li")].map((line) => [outcome, line.textContent]),
  );
  sessionStorage.setItem(STORAGE, JSON.stringify(lines));
}

export function startUploads() {
  const kept = JSON.parse(sessionStorage.getItem(STORAGE) ?? "[]");
  sessionStorage.removeItem(STORAGE);
  for (const [outcome, text] of kept) account(outcome, text);
  if (kept.length) drawProgress();
  listenForFiles(upload);
  addCommand({ button: "dismiss", run: dismiss, when: () => !waiting.length });
  addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
}
