// The tooth chart, for both the screen and the sheet.
/** @import { Mark, Review } from "web/types.js" */
import { element, fill, make, makeSvg, spaced } from "web/dom.js";
import { teethOf, visible, whichMarks } from "web/findings.js";
import { MODEL } from "web/model.js";
import { openReview, state, watch } from "web/store.js";
import { chartRows } from "web/teeth.js";
import { toggleTooth } from "web/view/choosing.js";
import { toothName } from "web/words.js";

// Upper teeth with their roots up, in a box of 24 x 32.
const GLYPHS = {
  incisor: "M12 1C10 4 8.5 11 8.5 17C7 21 6.5 26 7 30H17C17.5 26 17 21 15.5 17C15.5 11 14 4 12 1Z",
  canine: "M12 .5C10 4 8.5 11 8.5 17C6.5 21 6 24 7 27L12 31L17 27C18 24 17.5 21 15.5 17C15.5 11 14 4 12 .5Z",
  premolar: "M12 3C9.5 5 8 11 7.5 18C4.5 22 5 28 8.5 30L12 28.5L15.5 30C19 28 19.5 22 16.5 18C16 11 14.5 5 12 3Z",
  molar:
    "M7 4C4.5 7 4.5 13 4.5 18C1 22 2 29 6 30L9 28.7L12 30L15 28.7L18 30C22 29 23 22 19.5 18C19.5 13 19.5 7 17 4C15 7 15 14 12 14C9 14 9 7 7 4Z",
};

/** @param {string} name */
function glyphOf(name) {
  if (!MODEL.arches) return GLYPHS.premolar;
  const [quadrant, place] = [...name].map(Number);
  if (place <= 3) return place === 3 ? GLYPHS.canine : GLYPHS.incisor;
  return place <= 5 && quadrant <= 4 ? GLYPHS.premolar : GLYPHS.molar;
}

/**
 * @param {Pick<Review, "teeth">} review
 * @param {Mark[]} findings
 * @param {string | null} chosen
 */
export function chartOf(review, findings, chosen = null) {
  const teeth = new Map(teethOf(review).map((tooth) => [tooth.tooth, tooth]));
  /** @param {string} name @param {number} place @param {string[]} names */
  const toothButton = (name, place, names) => {
    const tooth = teeth.get(name) ?? null;
    const own = findings.filter((finding) => finding.tooth === name).map((finding) => finding.class);
    const isFirstOfSide = MODEL.arches && place > 0 && names[place - 1][0] !== name[0];
    const kinds = [tooth?.state, own.length && "marked", tooth?.id === chosen && "chosen", isFirstOfSide && "midline"];
    const glyph = makeSvg("svg", { viewBox: "0 0 24 32" }, makeSvg("path", { d: glyphOf(name) }));
    const properties = { className: spaced(...kinds), title: own.join(", ") || (tooth ? "" : "Not found") };
    return make(
      "button",
      { ...properties, disabled: !tooth, onclick: () => toggleTooth(tooth) },
      glyph,
      toothName(name),
    );
  };
  return chartRows(review.teeth).map((names, row) => {
    const isLower = MODEL.arches ? "3478".includes(names[0][0]) : row === 1;
    return make("div", { className: spaced(isLower && "lower") }, ...names.map(toothButton));
  });
}

export function startChart() {
  if (!MODEL.hasTeeth) return;
  watch(whichMarks, () => {
    const review = openReview();
    fill(element("chart"), review ? chartOf(review, visible(review), state.chosen) : chartOf({ teeth: [] }, []));
  });
}
