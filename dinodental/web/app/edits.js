// The edits that a reader can make to an image's marks.
/** @import { Mark, Review, Shape, Tooth } from "web/types.js" */
import { edit } from "web/app/history.js";
import { withId } from "web/app/merging.js";
import { nameForTooth } from "web/app/numbering.js";
import { isTooth, teethOf } from "web/findings.js";
import { middleOf } from "web/geometry.js";
import { notify } from "web/messages.js";
import { MODEL } from "web/model.js";
import { openReview, state, update } from "web/store.js";
import { toothAt } from "web/teeth.js";
import { toothName } from "web/words.js";

/** @param {Review} review @param {string} id @param {Partial<Mark>} changes @returns {Review} */
export function withChanged(review, id, changes) {
  /** @type {<Own extends Mark>(mark: Own) => Own} */
  const changed = (mark) => (mark.id === id ? { ...mark, ...changes } : mark);
  return { ...review, teeth: review.teeth.map(changed), findings: review.findings.map(changed) };
}

/** @param {Review} review @param {string | null} name */
export const toothNamed = (review, name) => teethOf(review).find((tooth) => tooth.tooth === name);

/** @param {Mark} mark @param {Partial<Mark>} changes @returns {Partial<Mark>} */
function corrected(mark, changes) {
  return { ...changes, state: "accepted", by: state.reader, origin: mark.origin === "drawn" ? "drawn" : "corrected" };
}

/** Accepts a mark with these changes, unless it is a tooth whose number was given away. @param {Mark} mark @param {() => Partial<Mark>} changes */
function vouchFor(mark, changes) {
  return edit((review) => {
    const after = withChanged(review, mark.id, changes());
    const name = withId(after.teeth, mark.id)?.tooth;
    if (!name || teethOf(after).filter((tooth) => tooth.tooth === name).length === 1) return after;
    notify(`Another tooth is ${toothName(name)} now. Change its number first.`);
    return review;
  });
}

/** @param {Mark} mark */
export const accept = (mark) =>
  mark.state === "accepted" || vouchFor(mark, () => ({ state: "accepted", by: state.reader }));

/** @param {Mark} mark */
export function reject(mark) {
  if (MODEL.task === "classify") notify("An image has one class. Choose the right one instead.");
  else if (mark.state !== "rejected")
    edit((review) => withChanged(review, mark.id, { state: "rejected", by: state.reader }));
}

/** The score was that of the old class. @param {Mark} mark @param {string} name */
export const changeClass = (mark, name) => vouchFor(mark, () => corrected(mark, { class: name, score: null }));

/** @param {Mark} mark @param {Shape} shape */
export const reshape = (mark, shape) => vouchFor(mark, () => corrected(mark, shape));

/** A tooth that had the number gets this one's. @param {Mark} mark @param {string} name */
export function changeTooth(mark, name) {
  const review = openReview();
  const other = review && isTooth(review, mark) && mark.state !== "rejected" && toothNamed(review, name);
  if (!other || other.id === mark.id) return vouchFor(mark, () => corrected(mark, { tooth: name || null }));
  return edit((now) => {
    notify(`The tooth that was ${toothName(name)} is now ${toothName(mark.tooth ?? "")}.`);
    return withChanged(withChanged(now, other.id, { tooth: mark.tooth }), mark.id, corrected(mark, { tooth: name }));
  });
}

/** Makes a mark, and chooses it. @param {string} name @returns {Mark} */
function newMark(name) {
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  const hiddenClasses = state.hiddenClasses.filter((other) => other !== name);
  update({ chosen: id, tooth: null, overlays: true, hiddenClasses });
  const blank = { score: null, passes: true, box: null, outline: [], tooth: null };
  return { id, class: name, ...blank, state: "accepted", origin: "drawn", by: state.reader };
}

/** @param {string} name @param {Shape} [shape] A class of the whole image has none. */
export function addFinding(name, shape) {
  return edit((review) => {
    const tooth = (shape && toothAt(middleOf(shape.box), teethOf(review))?.tooth) ?? null;
    return { ...review, findings: [...review.findings, { ...newMark(name), ...shape, tooth }] };
  });
}

/** @param {Shape} shape */
export function addTooth(shape) {
  return edit((review) => {
    const name = nameForTooth(shape.box, review.teeth);
    if (MODEL.arches && !MODEL.arches.flat().includes(name)) {
      notify(`No number is free there, so it is ${name}, an extra tooth. If another number is wrong, change that.`);
    }
    /** @type {Tooth} */
    const tooth = { ...newMark(MODEL.toothClass), ...shape, tooth: name };
    return { ...review, teeth: [...review.teeth, tooth] };
  });
}
