// The picture, with the marks and the tool's handles over it.
/** @import { Placed, Tooth } from "web/types.js" */
import { button, element, fillOrHide, make } from "web/dom.js";
import * as findings from "web/findings.js";
import { grown, sizeOf } from "web/geometry.js";
import { imageSize, openImage, openReview, state, update, watch, whichPicture } from "web/store.js";
import { activeTool } from "web/tools.js";
import { markShapes, sideLetters } from "web/view/marks.js";
import { inView, onScreen } from "web/view/viewport.js";

const TEXT_MARGIN = 32; // pixels on the screen by which names may reach beyond the picture

/** A new element, since the old one would show the last image under this one's findings while it loads. */
function loadPicture() {
  const image = openImage();
  const [width, height] = imageSize();
  const photo = make("img", { id: "photo", alt: "", draggable: false, width, height });
  element("photo").replaceWith(photo);
  if (!image || image.damage) return;
  const report = (/** @type {typeof state.picture} */ picture) => photo.isConnected && update({ picture });
  photo.onload = () => requestAnimationFrame(() => report("shown")); // which waits while the window is out of sight
  photo.onerror = () => report("failed");
  photo.src = state.source.picture(image);
}

function placeLayers() {
  const box = inView();
  for (const id of ["marks", "view"]) element(id).setAttribute("viewBox", [box[0], box[1], ...sizeOf(box)].join(" "));
  element("frame").style.transform = `scale(${state.view.scale}) translate(${-box[0]}px, ${-box[1]}px)`;
}

/** The marks on the picture. A rejected one is there only while it is chosen. */
export function drawnMarks() {
  const review = state.overlays ? openReview() : null;
  const shown = review ? [...findings.teethOf(review), ...findings.visible(review)] : [];
  const isDrawn = (/** @type {Placed} */ mark) => shown.includes(mark) || mark === findings.chosenMark();
  return {
    teeth: /** @type {Tooth[]} */ (review?.teeth.filter(isDrawn) ?? []),
    findings: review?.findings.filter(findings.isPlaced).filter(isDrawn) ?? [],
  };
}

function drawMarks() {
  const image = openImage();
  const { scale, fitted } = state.view;
  const frame = fitted ? inView() : grown([0, 0, ...imageSize()], onScreen(TEXT_MARGIN));
  const focus = { chosen: state.chosen, tooth: findings.narrowedTooth()?.tooth };
  const sides = image && state.overlays ? sideLetters(image, scale) : [];
  element("marks").replaceChildren(...sides, ...markShapes(drawnMarks(), scale, frame, focus));
}

function drawTool() {
  element("view").dataset.tool = state.tool;
  element("view").replaceChildren(...(activeTool().draw?.() ?? []));
}

function drawProblem() {
  let text = state.failure || (state.picture === "failed" ? "The picture could not be loaded." : "");
  if (text && state.away) text = "This image will open when the server is back.";
  fillOrHide("problem", [openImage()?.damage ? "" : text]);
}

function drawWithheld() {
  const review = openReview();
  const note = review && !review.reviewed ? findings.withheldNote(review) : "";
  fillOrHide("withheld", note ? [note, button("Show", () => update({ threshold: null }))] : []);
}

export function startStage() {
  watch(whichPicture, () => {
    update({ picture: "loading" });
    loadPicture();
  });
  watch(
    () => [state.heard],
    () => state.picture === "failed" && loadPicture(),
  );
  watch(
    () => [findings.warningOf(openImage())],
    () => fillOrHide("unfamiliar", [findings.warningOf(openImage())]),
  );
  watch(() => [state.view], placeLayers);
  const marks = () => [...findings.whichMarks(), state.overlays];
  watch(() => [...marks(), openImage()?.sides, state.view.scale, state.view.fitted && state.view], drawMarks);
  watch(() => [...marks(), state.view, state.tool, state.sketch], drawTool);
  watch(() => [state.failure, state.picture, state.away, openImage()], drawProblem);
  watch(findings.whichMarks, drawWithheld);
}
