// The open image's findings, in the side panel.
/** @import { Mark, Review } from "web/types.js" */
import { button, element, fill, make, spaced } from "web/dom.js";
import { isTooth, listed, narrowedTooth, nothingFound, teethOf, whichMarks, withheldNote } from "web/findings.js";
import { sizeText } from "web/measuring.js";
import { CLASS_NAMES, MODEL } from "web/model.js";
import { openImage, openReview, state, watch } from "web/store.js";
import { choose, toggleTooth } from "web/view/choosing.js";
import { swatch } from "web/view/marks.js";
import { counted, findingName, toothName } from "web/words.js";

/** @type {((mark: Mark) => HTMLElement[])[]} Each gives controls for the end of a mark's row. */
export const rowControls = [];

/** @param {Review} review @param {Mark} mark */
function row(review, mark) {
  const content = isTooth(review, mark)
    ? [`Tooth ${toothName(mark.tooth ?? "")}`]
    : [swatch(mark.class), [findingName(mark), sizeText(openImage(), mark)].filter(Boolean).join(", ")];
  const what = make("button", { className: "what", onclick: () => choose(mark) }, ...content);
  const className = spaced(mark.state, mark.id === state.chosen && "chosen");
  return make("li", { className }, what, ...rowControls.flatMap((controls) => controls(mark)));
}

/** @param {Review} review */
function teethNote(review) {
  const found = teethOf(review).map((tooth) => tooth.tooth);
  const lacking = MODEL.numbers.filter((name) => !found.includes(name));
  const isFew = lacking.length > 0 && lacking.length <= found.length;
  return spaced(
    `${counted(found.length, "tooth", "teeth")} found.`,
    isFew && `Not found: ${lacking.map(toothName).join(", ")}.`,
  );
}

function drawPanel() {
  const [image, review, tooth] = [openImage(), openReview(), narrowedTooth()];
  const heading = tooth
    ? [`Findings on ${toothName(tooth.tooth)}`, button("All", () => toggleTooth(null))]
    : ["Findings"];
  fill(element("heading"), heading);
  element("teeth").textContent = review && MODEL.hasTeeth ? teethNote(review) : "";
  if (!image || !review) return fill(element("findings"), []);
  const marks = tooth
    ? listed(review).filter((finding) => finding.tooth === tooth.tooth)
    : [...listed(review), ...review.teeth.filter((own) => own.state === "rejected")];
  const isSound = tooth && CLASS_NAMES.length && !image.message && !state.hiddenClasses.length && !withheldNote(review);
  const nothing = isSound ? "None on this tooth" : nothingFound(image, review);
  const note = marks.length ? withheldNote(review) : nothing;
  fill(element("findings"), [...marks.map((mark) => row(review, mark)), ...(note ? [make("p", {}, note)] : [])]);
  element("findings").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

export const startPanel = () => watch(whichMarks, drawPanel);
