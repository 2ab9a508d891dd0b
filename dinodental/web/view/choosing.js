// Choosing a finding or a tooth: in the picture, and with the keys.
/** @import { Mark, Point, Tool, Tooth } from "web/types.js" */
import { addCommand } from "web/commands.js";
import { listed, narrowedTooth, teethOf } from "web/findings.js";
import { areaOf, grown, holds, least } from "web/geometry.js";
import { openReview, state, update } from "web/store.js";
import { toothAt } from "web/teeth.js";
import { drawnMarks } from "web/view/stage.js";
import { bringIntoView, fit, lookAt } from "web/view/viewport.js";

/** The list stays narrowed to a tooth while the choice is on that tooth. @param {Mark} mark */
export function choose(mark, goToIt = true) {
  update({ chosen: mark.id, tooth: narrowedTooth()?.tooth === mark.tooth ? state.tooth : null });
  if (goToIt && mark.box) bringIntoView(mark.box);
}

/** Narrows the list to one tooth's findings, or widens it again if it was so already. @param {Tooth | null} tooth */
export function toggleTooth(tooth, zoomToIt = true) {
  const next = tooth?.id === state.tooth && tooth.id === state.chosen ? null : tooth;
  update({ chosen: next?.id ?? null, tooth: next?.id ?? null });
  if (zoomToIt && next) lookAt(next.box);
  else if (zoomToIt && tooth) fit();
}

/** Chooses the smallest finding at the point, or else its tooth. @param {Point} point @param {number} reach */
export function chooseAt(point, reach, zoomToTooth = false) {
  const marks = drawnMarks();
  const near = marks.findings.filter(({ box }) => holds(grown(box, reach / 2), point));
  const finding = least(near, ({ box }) => areaOf(box));
  if (finding) choose(finding, false);
  else toggleTooth(toothAt(point, teethOf(marks)), zoomToTooth);
}

/**
 * Steps through the findings and then the teeth. While the list is narrowed, that tooth's findings follow the tooth.
 * Rejected marks keep their places.
 * @param {number} by
 */
function chooseNext(by) {
  const review = openReview();
  if (!review) return;
  const tooth = narrowedTooth();
  const own = listed(review).filter((finding) => tooth && finding.tooth === tooth.tooth);
  const others = listed(review).filter((finding) => !own.includes(finding));
  const marks = [...others, ...review.teeth.flatMap((each) => (each === tooth ? [each, ...own] : [each]))];
  const place = marks.findIndex((mark) => mark.id === state.chosen);
  const next = marks.at(place < 0 && by < 0 ? -1 : (place + by) % marks.length);
  if (next) choose(next);
}

/** @type {Tool} */
export const LOOK = {
  id: "select",
  label: "Select",
  key: "v",
  icon: "M5 3v13l3.5-3.2 2.2 4.7 2-1-2.2-4.5H15z",
  tap: (point, reach) => chooseAt(point, reach, true),
  keys: { Escape: () => toggleTooth(null) },
};

export function startChoosing() {
  addCommand({ keys: ["j"], run: () => chooseNext(1) });
  addCommand({ keys: ["k"], run: () => chooseNext(-1) });
}
