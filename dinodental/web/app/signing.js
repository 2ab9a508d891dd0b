// Marking an image as reviewed. A signature covers exactly what its reader saw.
/** @import { Mark, Review } from "web/types.js" */
import { actOnShown, changeDraft } from "web/app/drafts.js";
import { asReader, record } from "web/app/history.js";
import { askForName } from "web/app/reader.js";
import { byReader, request } from "web/app/server.js";
import { addCommand } from "web/commands.js";
import { element } from "web/dom.js";
import { standing, teethOf, visible, withheld } from "web/findings.js";
import { ask, causeOf, notify } from "web/messages.js";
import { goTo } from "web/navigation.js";
import { openImage, openReview, state, update, watch, whichPicture } from "web/store.js";
import { finishWork } from "web/tools.js";
import { fit } from "web/view/viewport.js";
import { counted, dateOf } from "web/words.js";

const GLANCE_MS = 700; // for which an image is on the screen before it can be signed, so that a double press signs one

let isSeen = false;
let isSigning = false;
let timer = 0;

function awaitGlance() {
  isSeen = false;
  clearTimeout(timer);
  update({});
  if (state.picture !== "shown" || !openReview()) return;
  timer = setTimeout(() => {
    isSeen = true;
    update({});
  }, GLANCE_MS);
}

/** Shows the whole image with all its marks, instead of signing. @param {string} why */
function lookAgain(why) {
  const review = openReview();
  const threshold = review && withheld(review).length ? null : state.threshold;
  update({ hiddenClasses: [], overlays: true, tooth: null, changedElsewhere: false, threshold });
  fit();
  awaitGlance();
  notify(`Not signed. ${why}`);
}

/** Why the reader cannot have seen what would be signed, if so. @param {Review} review */
function unseen(review) {
  if (state.conflicts.has(state.id ?? "")) return "Choose between the two windows' versions first.";
  if (state.changedElsewhere) return "Another window has changed this image. Look at it, and then mark it again.";
  const isHidden = visible(review).length < standing(review).length || !state.overlays;
  return isHidden ? "Some findings were hidden. Look at them, and then mark the image again." : "";
}

/** Resolves to whether the reader signs without the proposals that the slider hides. @param {Review} review */
async function waivesWithheld(review) {
  const count = withheld(review).length;
  if (!count) return true;
  const text = "They reach the run's own threshold. If you sign now, they are left out of the labels.";
  const answers = ["Show them", "Sign without them", "Cancel"];
  const answer = await ask(`Your threshold hides ${counted(count, "proposal")}`, [text], answers);
  if (answer === answers[0]) lookAgain("The hidden proposals are shown now.");
  return answer === answers[1];
}

/** @param {Review} review @returns {Review} */
function signed(review) {
  const shown = [...teethOf(review), ...standing(review)];
  /** @type {<Own extends Mark>(mark: Own) => Own} */
  const accepted = (mark) =>
    shown.includes(mark) ? { ...mark, state: "accepted", by: mark.by || state.reader } : mark;
  const reviewed = { by: state.reader, at: new Date().toISOString().replace(/\.\d+/, "") };
  return { ...review, teeth: review.teeth.map(accepted), findings: review.findings.map(accepted), reviewed };
}

/** Resolves to whether the open image is signed now. */
async function sign() {
  const { id } = state;
  if (!(await finishWork()) || !(state.reader || (await askForName()))) return false;
  const before = openReview();
  if (!before || id !== state.id) return false;
  if (before.reviewed) return true;
  if (unseen(before)) return lookAgain(unseen(before));
  if (!(await waivesWithheld(before))) return false;
  const after = signed(before);
  const put = async (/** @type {number} */ revision) => ({
    ...after,
    ...(await request("PUT", `images/${id}?${byReader()}`, { ...after, revision })).content,
  });
  if (before !== openReview() || !(await actOnShown(put))) {
    return lookAgain("The image has changed meanwhile. Look at it, and then mark it again.");
  }
  record(id, { before, after });
  return id === state.id && Boolean(openReview()?.reviewed);
}

function goToNextWaiting() {
  const place = state.order.indexOf(state.id ?? "");
  const others = [...state.order.slice(place + 1), ...state.order.slice(0, Math.max(0, place))];
  const next = others.find((id) => !state.images.get(id)?.reviewed || state.images.get(id)?.to_settle);
  notify(next ? "" : "Every image in the list has been reviewed.");
  return goTo(next);
}

async function signAndGoOn() {
  isSigning = true;
  update({});
  try {
    if (await sign()) await goToNextWaiting();
  } catch (error) {
    notify(`Not signed. ${causeOf(error)}`);
  }
  isSigning = false;
  update({});
}

/** @param {Review} review */
function reviewNote(review) {
  const unknown = openImage()?.unknown?.join(", ");
  const lack = unknown ? ` Nobody looked for ${unknown} then: reopen it, and sign again.` : "";
  if (review.reviewed) return `Reviewed by ${review.reviewed.by}, ${dateOf(review.reviewed.at)}.${lack}`;
  const [findings, teeth] = [standing(review), review.teeth].map(
    (own) => own.filter((mark) => mark.state === "proposed").length,
  );
  const parts = [findings && counted(findings, "finding"), teeth && counted(teeth, "tooth", "teeth")].filter(Boolean);
  return parts.length ? `That also accepts ${parts.join(" and ")} as shown.` : "That says that nothing is missing.";
}

function drawSigning() {
  const review = openReview();
  element("review").textContent = review?.reviewed ? "Next to review" : "Mark reviewed, and next";
  element("reopen").hidden = !review?.reviewed;
  element("review-note").textContent = review ? reviewNote(review) : "";
}

export function startSigning() {
  addCommand({ button: "review", keys: ["r"], run: signAndGoOn, when: () => isSeen && !isSigning && !state.dragging });
  addCommand({
    button: "reopen",
    run: () => asReader((review) => changeDraft({ mine: { ...review, reviewed: null } })),
  });
  watch(() => [...whichPicture(), state.picture, !openReview()], awaitGlance);
  watch(() => [openReview(), openImage(), state.threshold], drawSigning);
}
