// The pages of the printed sheet. They are laid out here, since not every browser can number pages by itself.
/** @import { Entry, Mark, Review } from "web/types.js" */
import { make, makeSvg, spaced } from "web/dom.js";
import { isPlaced, nothingFound, standing, teethOf, warningOf, withheldNote } from "web/findings.js";
import { sizeText } from "web/measuring.js";
import { CLASS_NAMES, MODEL } from "web/model.js";
import { state } from "web/store.js";
import { chartOf } from "web/view/chart.js";
import { markShapes, sideLetters, swatch } from "web/view/marks.js";
import { byName, dateOf, percent, toothName } from "web/words.js";

const [WIDTH, HEIGHT] = [680, 360]; // of the picture at most, in CSS pixels
const CAUTION =
  " It was made with dinodental, a research tool that is not a medical device. A score is not the chance of disease," +
  " and the model can miss things.";

/** @typedef {{image: Entry, review: Review, photo: HTMLImageElement}} Printable */

/** @param {Mark} finding */
function confirmation(finding) {
  if (finding.state !== "accepted") return "Not confirmed: the model's proposal";
  const verb = { model: "Confirmed", corrected: "Corrected", drawn: "Added" }[finding.origin];
  return finding.by ? `${verb} by ${finding.by}` : `${verb}, with no name given`;
}

/** @param {Printable} printable */
function factsOf({ image, review: { patient, reviewed } }) {
  const facts = Object.entries({
    Patient: patient || "_______________",
    Image: image.name,
    Added: image.added && dateOf(image.added),
    Reviewed: reviewed ? `by ${reviewed.by}, ${dateOf(reviewed.at)}` : "No",
    Model: image.model ?? MODEL.name,
    Threshold: reviewed ? "" : percent(state.threshold),
  });
  return make(
    "dl",
    {},
    ...facts.flatMap(([name, value]) => (value ? [make("dt", {}, name), make("dd", {}, value)] : [])),
  );
}

/** @param {Printable} printable */
function pictureOf({ image, review, photo }) {
  const [width, height] = image.size;
  const scale = Math.min(WIDTH / width, HEIGHT / height);
  const marks = { teeth: teethOf(review), findings: standing(review).filter(isPlaced) };
  const shapes = [...sideLetters(image, scale), ...markShapes(marks, scale, [0, 0, width, height])];
  Object.assign(photo, { width: width * scale, height: height * scale });
  return make("figure", {}, photo, makeSvg("svg", { class: "marks", viewBox: `0 0 ${width} ${height}` }, ...shapes));
}

/** @param {Printable} printable */
function teethPart({ image, review }) {
  if (!MODEL.hasTeeth) return [];
  const system = state.universal ? "Universal numbers." : "FDI numbers.";
  const legend = spaced(
    MODEL.arches ? system : "Teeth are counted along each arch; these are not FDI numbers.",
    CLASS_NAMES.length && "A filled tooth has a finding.",
    MODEL.arches && "A dashed one was not found in the image.",
    image.sides?.assumed && "The file does not tell the patient's right (R) from the left (L), so they are assumed.",
  );
  return [make("div", { className: "chart" }, ...chartOf(review, standing(review))), make("small", {}, legend)];
}

/** @param {"th" | "td"} tag @param {(Node | string)[][]} contents The first is the tooth. */
function tableRow(tag, ...contents) {
  return make("tr", {}, ...contents.slice(MODEL.hasTeeth ? 0 : 1).map((content) => make(tag, {}, ...content)));
}

/** With every finding that stands, also of the classes that are switched off on the screen. @param {Printable} printable */
function tableRows({ image, review }) {
  const what = (/** @type {Mark} */ finding) => [finding.class, sizeText(image, finding)].filter(Boolean).join(", ");
  const nameOf = (/** @type {Mark} */ finding) => (finding.tooth ? toothName(finding.tooth) : "–");
  return standing(review)
    .sort((a, b) => Number(!a.tooth) - Number(!b.tooth) || byName(nameOf(a), nameOf(b)))
    .map((own) =>
      tableRow("td", [nameOf(own)], [swatch(own.class), what(own)], [percent(own.score)], [confirmation(own)]),
    );
}

/** Adds a page with an image's facts, and returns the element for the rest. @param {HTMLElement} sheet @param {Printable} printable */
function addPage(sheet, printable) {
  const content = make("div", { className: "content" }, make("h1", {}, "Dental image findings"), factsOf(printable));
  sheet.append(make("article", {}, content, make("footer")));
  return content;
}

/** @param {HTMLElement} content */
function addTable(content) {
  const body = make("tbody");
  const head = make("thead", {}, tableRow("th", ["Tooth"], ["Finding"], ["Model's score"], ["Confirmation"]));
  content.append(make("table", {}, head, body));
  return body;
}

/** A table that is too long goes on to further pages. @param {HTMLElement} sheet @param {Printable} printable @param {string} warning */
function addImage(sheet, printable, warning) {
  const { image, review } = printable;
  const rows = tableRows(printable);
  const cautions = [[make("strong", {}, "This is not a diagnosis."), CAUTION], [warning], [warningOf(image)]];
  const note = rows.length ? withheldNote(review) : nothingFound(image, review);
  let content = addPage(sheet, printable);
  content.append(...cautions.filter(([text]) => text).map((text) => make("p", { className: "caution" }, ...text)));
  content.append(pictureOf(printable), ...teethPart(printable), make("h2", {}, "Findings"));
  if (note) content.append(make("p", {}, `${note}.`));
  if (!rows.length) return;
  if (image.spacing?.note) content.append(make("p", {}, make("small", {}, image.spacing.note)));
  let table = addTable(content);
  for (const row of rows) {
    table.append(row);
    if (content.scrollHeight <= content.clientHeight) continue;
    content = addPage(sheet, printable);
    table = addTable(content);
    table.append(row);
  }
}

/**
 * @param {HTMLElement} sheet It must be on the screen, since the pages are measured.
 * @param {Printable[]} printables
 * @param {string} warning For the first page.
 */
export function layOutPages(sheet, printables, warning) {
  sheet.replaceChildren();
  for (const [place, printable] of printables.entries()) addImage(sheet, printable, place ? "" : warning);
  const footers = [...sheet.querySelectorAll("footer")];
  for (const [place, footer] of footers.entries()) {
    const texts = [`Printed ${dateOf(Date.now())} · Not a diagnosis`, `Page ${place + 1} of ${footers.length}`];
    footer.append(...texts.map((text) => make("span", {}, text)));
  }
}
