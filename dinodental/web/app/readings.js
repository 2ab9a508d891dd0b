// Reading blind, and laying several readers' marks over each other to settle them.
/** @import { Entry, Mark, Placed } from "web/types.js" */
import { actOnShown } from "web/app/drafts.js";
import { askForName } from "web/app/reader.js";
import { BLIND_READER, BLIND_STORAGE, request } from "web/app/server.js";
import { addCommand } from "web/commands.js";
import { element, input, make, makeSvg, spaced } from "web/dom.js";
import { pathOf, ringsOf } from "web/geometry.js";
import { ask, causeOf, notify } from "web/messages.js";
import { openImage, openReview, state, watch } from "web/store.js";
import { finishWork } from "web/tools.js";
import { casedPath } from "web/view/marks.js";
import { counted, dateOf } from "web/words.js";

const COLOURS = ["#38bdf8", "#fb923c", "#e879f9", "#a3e635", "#f87171", "#facc15"];

/** @typedef {{reviewed: {by: string, at: string} | null, blind: boolean, corrects: string[]}} About */
/** @typedef {{name: string, marks: Mark[]}} Layer */
/** @typedef {{readings: (Layer & About & {trains: boolean})[], proposals: Layer | null, history: About[]}} Readings */

/** The page is loaded anew, since every mark on it changes. */
async function toggleBlind() {
  if (!(await finishWork()) || !(state.reader || (await askForName()))) return;
  if (state.unsaved || state.conflicts.size) return notify("Your edits are not saved yet. Try again when they are.");
  sessionStorage.setItem(BLIND_STORAGE, BLIND_READER ? "" : state.reader);
  location.reload();
}

/** @param {Mark[]} marks */
function tally(marks) {
  const names = [...new Set(marks.map((mark) => mark.class))];
  const parts = names.map((name) => [name, marks.filter((mark) => mark.class === name && mark.box).length || ""]);
  return parts.map((part) => spaced(part[1], part[0])).join(", ") || "nothing";
}

/** @param {About} about */
function signature({ reviewed, blind, corrects }) {
  const how = blind ? ", read blind" : corrects.length ? `, from the marks of ${corrects.join(" and ")}` : "";
  return (reviewed ? `signed by ${reviewed.by}, ${dateOf(reviewed.at)}` : "not signed") + how;
}

/** A layer on the picture, and its line in the key. @param {Layer} layer @param {string} note @param {string} colour */
function shown({ name, marks }, note, colour) {
  const paths = marks
    .filter((mark) => mark.box)
    .flatMap((mark) => casedPath(pathOf(ringsOf(/** @type {Placed} */ (mark)))));
  const group = makeSvg("g", {}, ...paths);
  const box = make("input", { type: "checkbox", checked: true });
  const swatch = make("i", { className: "swatch" });
  group.style.color = swatch.style.background = colour;
  box.onchange = () => (group.style.display = box.checked ? "" : "none");
  return { group, line: make("label", {}, box, swatch, `${name}: ${tally(marks)} `, make("small", {}, note)) };
}

/** @param {Entry} image @param {Readings} content */
function overlay(image, { readings, proposals, history }) {
  const layers = readings.map((own, place) =>
    shown(own, signature(own) + (own.trains ? "; these are its labels" : ""), COLOURS[place % COLOURS.length]),
  );
  if (proposals) layers.unshift(shown(proposals, "proposals", "white"));
  const [width, height] = image.size;
  const photo = makeSvg("image", { href: state.source.picture(image), width, height });
  const viewBox = `0 0 ${width} ${height}`;
  const signatures = make("ul", {}, ...history.map((own) => make("li", {}, signature(own))));
  return [
    makeSvg("svg", { class: "marks overlay", viewBox }, photo, ...layers.map((layer) => layer.group)),
    ...layers.map((layer) => layer.line),
    make("details", {}, make("summary", {}, counted(history.length, "signature")), signatures),
  ];
}

async function compare() {
  const image = openImage();
  if (!image || !(await finishWork())) return;
  const { content } = await request("GET", `images/${image.id}/readings`);
  const answers = ["Close", ...(image.to_settle ? ["Settle"] : [])];
  const answer = await ask(`The readings of ${image.name}`, overlay(image, content), answers, "wide");
  if (answer !== "Settle" || image.id !== state.id || !(state.reader || (await askForName()))) return;
  const post = async (/** @type {number} */ revision) =>
    (await request("POST", `images/${image.id}/settle?revision=${revision}`)).content;
  const advice = "What all readers marked is accepted. Accept or reject the dashed marks, and sign.";
  notify((await actOnShown(post)) ? advice : "Nothing was done, since the image has changed meanwhile.");
}

function drawReadings() {
  const image = openImage();
  element("readings").textContent = image?.to_settle ? "Settle the readings" : "Readings";
  element("yardstick").hidden = !image?.yardstick;
}

export function startReadings() {
  input("reviewer").readOnly = element("readings").hidden = Boolean(BLIND_READER);
  element("blind").ariaPressed = String(Boolean(BLIND_READER));
  addCommand({ button: "blind", run: toggleBlind });
  addCommand({
    button: "readings",
    run: () => compare().catch((error) => notify(causeOf(error))),
    when: () => openReview() && openImage()?.touched,
  });
  watch(() => [openImage()], drawReadings);
}
