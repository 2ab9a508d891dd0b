// The sheet to print: the open image, and every other with the same patient code.
/** @import { Entry } from "web/types.js" */
/** @import { Printable } from "web/view/sheet-pages.js" */
import { addCommand } from "web/commands.js";
import { element, make } from "web/dom.js";
import { openImage, openReview, state, watch } from "web/store.js";
import { finishWork } from "web/tools.js";
import { layOutPages } from "web/view/sheet-pages.js";
import { byName, counted, nameKey } from "web/words.js";

const AHEAD = 24; // images of a patient that are loaded before the sheet is asked for

/** @type {Map<Entry, {loading: Promise<unknown>, printable?: Printable}>} */
const loaded = new Map();

const dialog = () => /** @type {HTMLDialogElement} */ (element("sheet"));

/** In the order in which they were added. */
function patientsImages() {
  const key = nameKey(openReview()?.patient ?? "");
  const images = [...state.images.values()];
  return images
    .filter((image) => image.id === state.id || (key && image.patient && nameKey(image.patient) === key))
    .sort((a, b) => byName(a.added ?? "", b.added ?? ""));
}

/** @param {Entry} image */
const photoOf = (image) => make("img", { src: state.source.picture(image), alt: "" });

/** An image that fails is tried again the next time. @param {Entry} image */
function load(image) {
  if (image.id === state.id || image.damage) return null;
  if (!loaded.has(image)) {
    const photo = photoOf(image);
    const arrived = new Promise((onload, onerror) => Object.assign(photo, { onload, onerror }));
    /** @type {Promise<unknown>} */
    const loading = Promise.all([state.source.review(image.id), arrived]).then(
      ([review]) => loaded.has(image) && loaded.set(image, { loading, printable: { image, review, photo } }),
      () => loaded.delete(image),
    );
    loaded.set(image, { loading });
  }
  return loaded.get(image)?.loading;
}

/** The browser's own menu cannot wait for images, so they are loaded beforehand. */
function loadAhead() {
  if (state.picture !== "shown" || !openReview()) return;
  const images = patientsImages();
  for (const image of loaded.keys()) if (image.id === state.id || !images.includes(image)) loaded.delete(image);
  for (const image of images.slice(0, AHEAD)) load(image);
}

function showSheet() {
  const [open, review, images] = [openImage(), openReview(), patientsImages()];
  if (!open || !review) return;
  const printables = images.flatMap((image) =>
    image === open ? { image, review, photo: photoOf(image) } : (loaded.get(image)?.printable ?? []),
  );
  const lacking = images.length - printables.length;
  const warning = lacking
    ? `This sheet lacks ${counted(lacking, "image")} of this patient that could not be loaded.`
    : "";
  dialog().showModal();
  layOutPages(element("sheet-pages"), printables, warning);
}

/** Resolves to whether it has opened, once it has its pictures. */
async function openSheet() {
  if (!(await finishWork())) return false;
  await Promise.all(patientsImages().map(load));
  showSheet();
  await Promise.allSettled([...dialog().querySelectorAll("img")].map((photo) => photo.decode()));
  return dialog().open;
}

export function startSheet() {
  const printSheet = async () => (dialog().open || (await openSheet())) && print();
  addCommand({ button: "sheet-open", keys: ["p"], run: openSheet, when: openReview });
  addCommand({ button: "sheet-print", keys: ["Ctrl+p"], run: printSheet, anywhere: true });
  addCommand({ button: "sheet-close", run: () => dialog().close() });
  addEventListener("beforeprint", () => {
    if (dialog().open) return;
    showSheet();
    addEventListener("afterprint", () => dialog().close(), { once: true });
  });
  watch(() => [state.images, openReview()?.patient, state.picture], loadAhead);
}
