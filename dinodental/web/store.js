// The one store. Modules change it with `update`, and draw from it with `watch`.
/** @import { Conflict, Entry, Query, Review, Source } from "web/types.js" */
import { MODEL } from "web/model.js";

export const state = {
  source: /** @type {Source} */ ({}),
  images: /** @type {Map<string, Entry>} */ (new Map()),
  query: /** @type {Query} */ ({ search: "", filter: "", class: "", sort: "" }),
  /** The code that a DICOM's patient would have, if the search were their id. */
  searchedCode: { search: "", code: "" },
  /** The ids in the list. */
  order: /** @type {string[]} */ ([]),

  /** The open image. Read it and its review through `openImage` and `openReview`. */
  id: /** @type {string | null} */ (null),
  review: /** @type {Review | null} */ (null),
  /** Why the review could not be loaded. */
  failure: "",
  picture: /** @type {"loading" | "shown" | "failed"} */ ("loading"),
  /** The ids of the chosen mark, and of the tooth to which the findings are narrowed. */
  chosen: /** @type {string | null} */ (null),
  tooth: /** @type {string | null} */ (null),

  /** The image's point in the middle of the stage, and the size of its pixels on the screen. */
  view: { x: 0, y: 0, scale: 1, fitted: true },
  /** With null, each class has the run's own. */
  threshold: /** @type {number | null} */ (null),
  hiddenClasses: /** @type {string[]} */ ([]),
  overlays: true,
  universal: MODEL.showUniversal,
  tool: "select",
  /** Rises when the tool has something new to draw. */
  sketch: 0,
  dragging: false,

  reader: "",
  /** Rises with each answer of the server, so that what failed can be tried again. */
  heard: 0,
  /** Changes with the workspace's classes, and with the model in use. */
  edition: "",
  /** Each waiting image's place in the order that the server suggests. */
  suggested: /** @type {Map<string, number>} */ (new Map()),
  /** Why the server cannot be reached, and why it cannot save. */
  away: "",
  refusal: "",
  /** How many images have edits that are not yet on disk. */
  unsaved: 0,
  conflicts: /** @type {Map<string, Conflict[]>} */ (new Map()),
  /** Whether another window has changed the open image's marks since they were first shown. */
  changedElsewhere: false,
};

/** @type {{read: () => unknown[], react: () => void, last?: unknown[]}[]} */
const watchers = [];
let isQueued = false;

function notifyWatchers() {
  isQueued = false;
  for (const watcher of watchers) {
    const values = watcher.read();
    if (watcher.last?.every((value, place) => value === values[place])) continue;
    watcher.last = values;
    watcher.react();
  }
}

/**
 * The watchers run before the next event and the next paint, so the screen never lags behind the store.
 * @param {Partial<typeof state>} changes
 */
export function update(changes) {
  Object.assign(state, changes);
  if (!isQueued) queueMicrotask(notifyWatchers);
  isQueued = true;
}

/**
 * Calls `react` at the start, and whenever one of the values that `read` returns is another than before.
 * @param {() => unknown[]} read
 * @param {() => void} react
 */
export function watch(read, react) {
  watchers.push({ read, react });
  update({});
}

export const openImage = () => state.images.get(state.id ?? "") ?? null;

/** Null while it loads, while it is damaged, and while it is of the picture as it was before a turn. */
export function openReview() {
  const image = openImage();
  return image && !image.damage && state.review?.turn === image.turn ? state.review : null;
}

export const imageSize = () => openImage()?.size ?? [1, 1];

/** The values that tell which picture is open, for a watcher. */
export const whichPicture = () => [state.id, openImage()?.turn, !openImage()?.damage];
