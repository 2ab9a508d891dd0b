// Sending files to the server, and the list that accounts for each of them.
/** @import { Dropped } from "web/app/dropping.js" */
/** @import { PackedEntry } from "web/types.js" */
import { listenForFiles } from "web/app/dropping.js";
import { hasStatus, pause, refresh, request, STATUS } from "web/app/server.js";
import { addCommand } from "web/commands.js";
import { button, element, isDialogOpen, isTyping, make, spaced } from "web/dom.js";
import { causeOf } from "web/messages.js";
import { MODEL } from "web/model.js";
import { goTo } from "web/navigation.js";
import { openReview, state, update } from "web/store.js";
import { activeTool } from "web/tools.js";
import { byName, counted } from "web/words.js";

const LITTER = /(^|\/)(\.|__MACOSX\/|(Thumbs\.db|desktop\.ini|DICOMDIR)$)/;
const OUTCOMES = { failed: "unreadable", known: "already here", added: "added", passed: "passed over" };

/** @type {Dropped[]} The first is being sent. */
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
async function send({ name, file }) {
  const own = await file();
  if (own.size > MODEL.megabytes * 2 ** 20) {
    throw new Error(`is above the limit of ${MODEL.megabytes} MB. Save it at a smaller size.`);
  }
  const form = new FormData();
  form.append("image", new Blob([await own.arrayBuffer()]), name); // or a file that is gone would look like an outage
  for (;;) {
    try {
      return await request("POST", "images", form);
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

/** @param {Dropped[]} files */
async function upload(files) {
  const isSending = waiting.length > 0;
  for (const file of files.toSorted((a, b) => byName(a.name, b.name))) waiting.push(file);
  if (isSending) return;
  if (!element("patient").matches(":focus")) /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
  atDrop = { id: state.id, findings: openReview()?.findings, teeth: openReview()?.teeth };
  for (progress = { done: 0, began: Date.now() }; waiting.length; progress.done++) {
    drawProgress();
    await add(waiting[0]);
    waiting.shift();
  }
  drawProgress();
}

export function startUploads() {
  listenForFiles(upload);
  addCommand({ button: "dismiss", run: dismiss, when: () => !waiting.length });
  addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
}
