// Accepting and rejecting marks, and changing the chosen one's class or tooth.
/** @import { Mark, Review } from "web/types.js" */
import { accept, addFinding, changeClass, changeTooth, reject } from "web/app/edits.js";
import { addCommand } from "web/commands.js";
import { element, fillSelect, make, onChoice } from "web/dom.js";
import { chosenMark, isTooth, standing } from "web/findings.js";
import { CLASS_NAMES, MODEL } from "web/model.js";
import { openReview, state, watch } from "web/store.js";
import { rowControls } from "web/view/panel.js";
import { toothName } from "web/words.js";

/** @param {Mark} mark */
function verdictButtons(mark) {
  /** @param {string} title @param {string} sign @param {(mark: Mark) => unknown} act */
  const verdict = (title, sign, act) =>
    make(
      "button",
      { className: `verdict ${title.toLowerCase()}`, title, ariaLabel: title, onclick: () => act(mark) },
      sign,
    );
  return [verdict("Accept", "✓", accept), ...(MODEL.task === "classify" ? [] : [verdict("Reject", "✕", reject)])];
}

/** @param {Review} review @param {Mark} mark */
function toothOptions(review, mark) {
  const names = new Set([...MODEL.numbers, ...[...review.teeth, mark].flatMap(({ tooth }) => tooth ?? [])]);
  return [...(isTooth(review, mark) ? [] : [["", "None"]]), ...[...names].map((name) => [name, toothName(name)])];
}

function drawInspector() {
  const [review, mark] = [openReview(), chosenMark()];
  element("inspector").hidden = !mark;
  if (!review || !mark) return;
  element("inspector").className = mark.state;
  element("class-field").hidden = isTooth(review, mark);
  fillSelect(
    "class",
    CLASS_NAMES.map((name) => [name]),
    mark.class,
  );
  fillSelect("tooth", toothOptions(review, mark), mark.tooth ?? "");
}

function drawMissed() {
  const review = openReview();
  const given = review ? standing(review).map((finding) => finding.class) : [];
  if (MODEL.task === "classify") element("missed").hidden = review?.findings.length !== 0;
  fillSelect("missed", [
    ["", "Add a class…"],
    ...CLASS_NAMES.filter((name) => !given.includes(name)).map((name) => [name]),
  ]);
}

/** Gives the whole image a class that the model did not. @param {string} name */
function addClass(name) {
  const proposed = openReview()?.findings.find((finding) => finding.class === name);
  if (proposed) accept(proposed);
  else if (name && openReview()) addFinding(name);
}

/** @template {unknown[]} Rest @param {(mark: Mark, ...rest: Rest) => unknown} act */
const onChosen =
  (act) =>
  (/** @type {Rest} */ ...rest) => {
    const mark = chosenMark();
    if (mark) act(mark, ...rest);
  };

export function startInspector() {
  rowControls.push(verdictButtons);
  addCommand({ button: "accept", keys: ["a"], run: onChosen(accept) });
  addCommand({ button: "reject", keys: ["x", "Delete"], run: onChosen(reject) });
  addCommand({ keys: ["c"], run: () => element("class").focus() });
  addCommand({ keys: ["t"], run: () => element("tooth").focus() });
  onChoice("class", onChosen(changeClass));
  onChoice("tooth", onChosen(changeTooth));
  onChoice("missed", addClass);
  watch(() => [chosenMark(), state.universal], drawInspector);
  watch(() => [openReview()?.findings, state.threshold], drawMissed);
}
