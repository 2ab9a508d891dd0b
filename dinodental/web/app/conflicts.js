// Where two windows changed the same thing, both versions are shown, and the reader keeps one.
/** @import { Conflict, Entry, Mark, Review } from "web/types.js" */
import { changeDraft } from "web/app/drafts.js";
import { toothNamed, withChanged } from "web/app/edits.js";
import { edit } from "web/app/history.js";
import { withId } from "web/app/merging.js";
import { button, fillOrHide, make, makeSvg } from "web/dom.js";
import { isPlaced } from "web/findings.js";
import { boxAround, cornersOf, grown, pathOf, ringsOf, sizeOf } from "web/geometry.js";
import { goTo } from "web/navigation.js";
import { openImage, openReview, state, watch } from "web/store.js";
import { casedPath } from "web/view/marks.js";
import { findingName, toothName } from "web/words.js";

/** @typedef {Extract<Conflict, {part: "teeth" | "findings"}>} MarkConflict */

/** @param {Review} review @param {MarkConflict} conflict @returns {Review} */
function withMine(review, { part, id, mine }) {
  const rival = part === "teeth" && mine && mine.state !== "rejected" && toothNamed(review, mine.tooth);
  const freed = rival ? withChanged(review, rival.id, { state: "rejected", by: state.reader }) : review;
  /** @type {Mark[]} */
  const marks = freed[part];
  return {
    ...freed,
    [part]: withId(marks, id) ? marks.flatMap((own) => (own.id === id ? (mine ?? []) : own)) : marks.concat(mine ?? []),
  };
}

/** @param {Conflict} conflict @param {boolean} keepsMine */
async function settle(conflict, keepsMine) {
  const review = /** @type {Review} */ (openReview());
  if (keepsMine && conflict.part === "patient") changeDraft({ mine: { ...review, patient: conflict.mine } });
  else if (keepsMine && conflict.part !== "patient" && !(await edit((now) => withMine(now, conflict)))) return;
  changeDraft({ conflicts: state.conflicts.get(state.id ?? "")?.filter((other) => other !== conflict) ?? [] });
}

/** Each version in words, and on the same part of the picture. @param {Entry} image @param {Review} review @param {MarkConflict} conflict */
function markVersions(image, review, { part, id, mine }) {
  const rival = part === "teeth" ? toothNamed(review, mine?.tooth ?? null) : null;
  const marks = [mine, withId(/** @type {Mark[]} */ (review[part]), id) ?? rival ?? null];
  const both = boxAround(marks.flatMap((mark) => (mark?.box ? cornersOf(mark.box) : [])));
  const crop = grown(both, Math.max(...sizeOf(both)) / 2);
  return marks.map((mark) => {
    if (!mark) return ["Not there"];
    const name = part === "teeth" ? `Tooth ${toothName(mark.tooth ?? "")}` : findingName(mark);
    const text = `${name}: ${mark.state}${mark.by && ` by ${mark.by}`}`;
    if (!isPlaced(mark)) return [text];
    const photo = makeSvg("image", { href: state.source.picture(image), width: image.size[0], height: image.size[1] });
    const viewBox = [crop[0], crop[1], ...sizeOf(crop)].join(" ");
    return [makeSvg("svg", { class: "marks", viewBox }, photo, ...casedPath(pathOf(ringsOf(mark)))), text];
  });
}

/** @param {Entry} image @param {Review} review @param {Conflict[]} conflicts */
function chooser(image, review, [conflict, ...others]) {
  const versions =
    conflict.part === "patient"
      ? [conflict.mine, review.patient].map((code) => [`Patient code: ${code || "none"}`])
      : markVersions(image, review, conflict);
  const cards = ["Keep mine", "Keep theirs"].map((label, side) =>
    make(
      "div",
      {},
      ...versions[side],
      button(label, () => settle(conflict, side === 0)),
    ),
  );
  const more = others.length ? ` (1 of ${others.length + 1})` : "";
  return [make("p", {}, `Another window changed this too${more}. Which is right?`), ...cards];
}

function drawConflicts() {
  const [image, review] = [openImage(), openReview()];
  const here = state.conflicts.get(state.id ?? "");
  const elsewhere = state.images.get([...state.conflicts.keys()].find((id) => id !== state.id) ?? "");
  let content = image && review && here ? chooser(image, review, here) : [];
  if (!here && elsewhere) {
    content = [
      make(
        "p",
        {},
        `Another window changed ${elsewhere.name} too. `,
        button("Choose", () => goTo(elsewhere.id)),
      ),
    ];
  }
  fillOrHide("conflict", content);
}

export function startConflicts() {
  watch(
    () => [[...state.conflicts.keys()].join(), state.conflicts.get(state.id ?? ""), state.id, openReview()],
    drawConflicts,
  );
}
