// Which images are in the list, in which order, and which of them is open.
/** @import { Entry, PackedEntry, Query } from "web/types.js" */
import { addCommand } from "web/commands.js";
import { standing } from "web/findings.js";
import { causeOf } from "web/messages.js";
import { CLASS_NAMES } from "web/model.js";
import { openImage, state, update, watch } from "web/store.js";
import { finishWork } from "web/tools.js";
import { byName, nameKey } from "web/words.js";

/** @param {(number | string)[]} a @param {(number | string)[]} b */
function byKeys(a, b) {
  const place = a.findIndex((key, at) => key !== b[at]);
  const [own, other] = [a[place], b[place]];
  return typeof own === "string" ? byName(own, String(other)) : own - Number(other) || 0;
}

/** The ids of those images that the query lets through, in its order. @param {Iterable<Entry>} images */
export function arranged(images, query = state.query) {
  const words = nameKey(query.search).split(" ").filter(Boolean);
  const isFound = (/** @type {string} */ text) => words.every((word) => text.includes(word));
  const code = state.searchedCode.search === query.search && state.searchedCode.code;
  const isMatch = (/** @type {Entry} */ { name, patient, header_code: own }) =>
    isFound(nameKey(`${name} ${patient}`)) || Boolean(own && [code, words.join()].includes(own));
  return [...images]
    .filter(state.source.filters[query.filter])
    .filter((image) => !words.length || isMatch(image))
    .filter((image) => !query.class || standing(image).some((finding) => finding.class === query.class))
    .map((image) => ({ id: image.id, keys: state.source.sorts[query.sort](image) }))
    .sort((a, b) => byKeys(a.keys, b.keys))
    .map(({ id }) => id);
}

/** Only this changes the order, and only the reader calls it. @param {Partial<Query>} changes */
export function arrange(changes = {}) {
  const query = { ...state.query, ...changes };
  update({ query, order: arranged(state.images.values(), query) });
}

/** @param {string | null} id */
function show(id) {
  const fresh = { review: null, failure: "", chosen: null, tooth: null, changedElsewhere: false };
  update({ id, picture: "loading", tool: "select", ...fresh });
}

/** @param {string | undefined} id */
export async function goTo(id) {
  if (id && id !== state.id && state.images.has(id) && (await finishWork())) show(id);
}

const address = () => new URLSearchParams(location.hash.slice(1));

/**
 * New images go to the end of the list, and the others keep their places. If the open one is gone, the next opens.
 * @param {PackedEntry[]} changed As `Review.summary` in structures/reviews.py packs them.
 * @param {string[]} removed
 */
export function changeImages(changed, removed = []) {
  const images = new Map(state.images);
  for (const id of removed) images.delete(id);
  for (const image of changed) {
    const findings = image.findings.flatMap(([name, verdict, passes, scores]) =>
      scores.map((score) => ({ class: name, state: verdict, passes, score })),
    );
    images.set(image.id, { ...image, findings });
  }
  const added = [...images.values()].filter((image) => !state.images.has(image.id));
  const order = [...state.order.filter((id) => images.has(id)), ...arranged(added)];
  const later = state.order.slice(state.order.indexOf(state.id ?? "") + 1);
  const wanted = state.id ? [...later, ...order.slice(-1)] : [address().get("image") ?? "", order[0]];
  update({ images, order });
  if (!openImage()) show([...wanted, ...images.keys()].find((id) => images.has(id)) ?? null);
}

/** @type {string | null} */
let loading = null;

async function loadReview() {
  const image = openImage();
  if (!image || image.damage || state.review || loading === image.id) return;
  loading = image.id;
  const changes = await state.source.review(image.id).then(
    (review) => ({ review, failure: "" }),
    (error) => ({ failure: causeOf(error) }),
  );
  if (loading === image.id) loading = null;
  if (state.id === image.id && !state.review) update(changes);
}

/** The search is left out of the address, since a browser's history would keep the patient's code. */
function writeAddress() {
  const { search: _, ...query } = state.query;
  const parts = Object.entries({ image: state.id ?? "", ...query }).filter(([, value]) => value);
  if (state.id) location.replace(`#${new URLSearchParams(parts)}`);
}

export function startNavigation() {
  const known = (/** @type {string} */ key, /** @type {string[]} */ names) =>
    names.find((name) => name === address().get(key)) ?? names[0];
  const { filters, sorts } = state.source;
  arrange({
    filter: known("filter", Object.keys(filters)),
    class: known("class", ["", ...CLASS_NAMES]),
    sort: known("sort", Object.keys(sorts)),
  });
  for (const [button, by, ...keys] of /** @type {const} */ ([
    ["previous", -1, "ArrowLeft", "ArrowUp"],
    ["next", 1, "ArrowRight", "ArrowDown"],
  ])) {
    const beside = () => state.order[state.order.indexOf(state.id ?? "") + by];
    addCommand({ button, keys, run: () => goTo(beside()), when: beside, repeats: true });
  }
  watch(() => [state.id, state.heard], loadReview);
  watch(() => [state.id, state.query], writeAddress);
  addEventListener("hashchange", () => goTo(address().get("image") ?? undefined));
}
