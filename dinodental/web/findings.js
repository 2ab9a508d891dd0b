// Which of an image's marks stand, and which of them are on the screen.
/** @import { Entry, Mark, Placed, Review, Verdict } from "web/types.js" */
import { CLASS_NAMES, MODEL } from "web/model.js";
import { openReview, state } from "web/store.js";
import { counted } from "web/words.js";

/**
 * @template {Verdict} [Finding=Verdict]
 * @typedef {{findings: Finding[], reviewed: unknown}} Findings A review, or its summary in an entry.
 */

/**
 * A person's word counts first, and a reviewed image has no proposals left.
 * @template {Verdict} Finding
 * @param {Findings<Finding>} review
 */
export function standing({ findings, reviewed }, threshold = state.threshold) {
  return findings.filter((finding) => {
    if (finding.state !== "proposed") return finding.state === "accepted";
    if (reviewed) return false;
    return threshold === null || finding.score === null ? finding.passes : finding.score >= threshold;
  });
}

/**
 * @template {Verdict} Finding
 * @param {Findings<Finding>} review
 */
export const visible = (review) => standing(review).filter((own) => !state.hiddenClasses.includes(own.class));

/**
 * The proposals that pass the run's threshold and do not stand: the slider hides them, or did so at the signing.
 * @param {Findings} review
 */
export function withheld(review) {
  const shown = standing(review);
  return review.findings.filter((own) => own.state === "proposed" && own.passes && !shown.includes(own));
}

/** A sentence that counts those, if there are any. @param {Findings} review */
export function withheldNote(review) {
  const count = withheld(review).length;
  const fate = review.reviewed ? "left out at the signing" : "hidden by the threshold";
  return count ? `${counted(count, "proposal")} ${fate}` : "";
}

/**
 * What is said where no finding is listed. It is never "No findings" of an image that was not assessed.
 * @param {Entry} image
 * @param {Findings} review
 */
export function nothingFound(image, review) {
  if (standing(review).length) return "Findings are hidden";
  if (withheld(review).length) return withheldNote(review);
  if (!CLASS_NAMES.length && MODEL.hasTeeth) return "This model looks for teeth only";
  if (review.reviewed) return "Nothing marked";
  if (image.model === "" || image.yardstick || image.blind) return "Not labelled yet";
  if (image.message) return "Not assessed";
  if (!CLASS_NAMES.length) return image.summary ?? "";
  return review.findings.some((finding) => finding.passes) ? "None left" : "No findings";
}

/** @param {Entry | null} image */
export function warningOf(image) {
  if (image?.message) return `Unfamiliar image. ${image.message}`;
  return image?.teeth_message ? `No teeth were numbered. ${image.teeth_message}` : "";
}

/** @param {Mark} mark @returns {mark is Placed} */
export const isPlaced = (mark) => mark.box !== null;

/** @param {Pick<Review, "teeth">} review */
export const teethOf = (review) => review.teeth.filter((tooth) => tooth.state !== "rejected");

/** @param {Review} review @param {Mark} mark */
export const isTooth = (review, mark) => review.teeth.some((tooth) => tooth.id === mark.id);

/** The findings in the side panel. Rejected ones stay there, so that they can be taken back. @param {Review} review */
export function listed(review) {
  const shown = standing(review);
  return review.findings.filter(
    (own) => !state.hiddenClasses.includes(own.class) && (own.state === "rejected" || shown.includes(own)),
  );
}

/** None where the chosen mark is hidden, so that no key edits what is not seen. @returns {Mark | null} */
export function chosenMark() {
  const review = openReview();
  return (review && [...listed(review), ...review.teeth].find((mark) => mark.id === state.chosen)) ?? null;
}

/** The tooth to which the findings are narrowed. */
export function narrowedTooth() {
  const review = openReview();
  return (review && teethOf(review).find((tooth) => tooth.id === state.tooth)) ?? null;
}

/** The values on which the marks on the screen depend, for a watcher. */
export function whichMarks() {
  const review = openReview();
  const { threshold, hiddenClasses, universal, chosen, tooth } = state;
  return [review?.findings, review?.teeth, review?.reviewed, threshold, hiddenClasses, universal, chosen, tooth];
}
