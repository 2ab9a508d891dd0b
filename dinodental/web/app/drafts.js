// This window's version of each review, and getting it onto the disk. What is not yet there outlasts a reload.
/** @import { Conflict, Review } from "web/types.js" */
import { merge, sameContent, sameMarks } from "web/app/merging.js";
import { byReader, hasStatus, refresh, request, STATUS } from "web/app/server.js";
import { turnMark, turnReview } from "web/app/turning.js";
import { causeOf, notify } from "web/messages.js";
import { state, update, watch } from "web/store.js";

const STORAGE = "dinodental drafts";
const KEPT = 50; // drafts that have nothing to save

/**
 * @typedef {object} Draft
 * @property {string | undefined} added Tells the image from a copy in another workspace at this address.
 * @property {Review} base As the server last had it.
 * @property {Review} mine As this window shows it.
 * @property {Review | null} sent It is sent again until it is answered, so that edits arrive in order.
 * @property {Conflict[]} conflicts
 */

/** @type {Map<string, Draft>} */
const drafts = new Map(JSON.parse(sessionStorage.getItem(STORAGE) ?? "[]"));
/** @type {Map<string, Promise<unknown>>} The last of each image's exchanges with the server, which go one at a time. */
const queues = new Map();

/** @param {Draft} draft */
const isUnsaved = (draft) => Boolean(draft.sent) || !sameContent(draft.mine, draft.base);
/** @param {Draft} draft */
const holdsWork = (draft) => isUnsaved(draft) || draft.conflicts.length > 0;

function publish() {
  const pending = [...drafts].filter(([, draft]) => holdsWork(draft));
  const unsaved = pending.filter(([, draft]) => isUnsaved(draft)).length;
  const conflicts = new Map(pending.flatMap(([id, own]) => (own.conflicts.length ? [[id, own.conflicts]] : [])));
  const review = state.review && (drafts.get(state.id ?? "")?.mine ?? null);
  update({ unsaved, conflicts, review, refusal: unsaved ? state.refusal : "" });
  try {
    sessionStorage.setItem(STORAGE, JSON.stringify(pending));
  } catch {
    sessionStorage.removeItem(STORAGE); // it is full; leaving the page still asks first
  }
}

/** Takes in the server's version. @param {string} id @param {Draft} draft @param {Review} theirs */
function receive(id, draft, theirs) {
  const [image, shown] = [state.images.get(id), draft.mine];
  if (!image) return;
  if (!sameContent(theirs, draft.base)) {
    const turned = (/** @type {Review} */ review) => turnReview(review, image, theirs.turn);
    const { merged, conflicts } = merge([draft.base, draft.sent ?? draft.base].map(turned), turned(shown), theirs);
    const earlier = draft.conflicts.filter((own) => !conflicts.some((other) => other.id === own.id));
    const turnedToo = (/** @type {Conflict} */ own) =>
      own.part === "patient" ? own : { ...own, mine: own.mine && turnMark(own.mine, image, shown.turn, theirs.turn) };
    Object.assign(draft, { mine: merged, conflicts: [...earlier.map(turnedToo), ...conflicts] });
    if (id === state.id && state.review && !sameMarks(merged, shown)) update({ changedElsewhere: true });
  }
  Object.assign(draft, { base: theirs, sent: null });
}

/** Ends when the disk has all of this window's edits. @param {string} id @param {Draft} draft */
async function exchange(id, draft, isBehind = false) {
  for (let mustFetch = isBehind && !draft.sent; mustFetch || isUnsaved(draft); publish()) {
    if (mustFetch) {
      receive(id, draft, (await request("GET", `images/${id}?${byReader()}`)).content);
      mustFetch = false;
      continue;
    }
    draft.sent ??= { ...draft.mine, revision: draft.base.revision };
    publish();
    try {
      const { content } = await request("PUT", `images/${id}?${byReader()}`, draft.sent);
      Object.assign(draft, { base: { ...draft.sent, revision: content.revision }, sent: null });
      refresh();
    } catch (error) {
      if (!hasStatus(error, STATUS.stale, STATUS.invalid)) throw error;
      if (hasStatus(error, STATUS.invalid)) {
        notify(`Your last edit was refused. ${causeOf(error)}`);
        Object.assign(draft, { mine: draft.base, sent: null });
      }
      mustFetch = true;
    }
  }
}

/** @template Result @param {string} id @param {() => Promise<Result>} work */
function inTurn(id, work) {
  const result = (queues.get(id) ?? Promise.resolve()).then(work, work);
  queues.set(id, result);
  return result;
}

/** A failure is shown, and the server's next answer has it tried again. @param {string} id @param {Draft} draft */
function synchronise(id, draft) {
  const isBehind = () => (state.images.get(id)?.revision ?? 0) > draft.base.revision;
  inTurn(id, () => exchange(id, draft, isBehind())).catch((error) => {
    if (isUnsaved(draft) && !hasStatus(error, STATUS.away)) update({ refusal: causeOf(error) });
  });
}

/** The newest review, with this window's edits. @param {string} id */
export function loadReview(id) {
  return inTurn(id, async () => {
    const known = drafts.get(id);
    if (known) return exchange(id, known, true).then(() => known.mine);
    const base = /** @type {Review} */ ((await request("GET", `images/${id}?${byReader()}`)).content);
    drafts.set(id, { added: state.images.get(id)?.added, base, mine: base, sent: null, conflicts: [] });
    return base;
  });
}

/** Changes the open image's draft, and saves it. @param {Partial<Pick<Draft, "mine" | "conflicts">>} changes */
export function changeDraft(changes) {
  const id = /** @type {string} */ (state.id);
  const draft = Object.assign(/** @type {Draft} */ (drafts.get(id)), changes);
  publish();
  synchronise(id, draft);
}

/**
 * Has the server act on the open image exactly as it is shown now. That is never merged with another window's change,
 * and never waits for a server that is away. Resolves to false if the image has changed meanwhile.
 * @param {(revision: number) => Promise<Review | null>} act Gives the review that the server has after it, if any.
 */
export function actOnShown(act) {
  const id = /** @type {string} */ (state.id);
  const draft = /** @type {Draft} */ (drafts.get(id));
  const shown = draft.mine;
  return inTurn(id, async () => {
    await exchange(id, draft);
    if (draft.mine !== shown) return false;
    try {
      const result = await act(draft.base.revision);
      const isEdited = draft.mine !== shown;
      if (result && isEdited && result.turn !== shown.turn) receive(id, draft, result);
      else if (result) Object.assign(draft, { base: result, mine: isEdited ? draft.mine : result });
      publish();
      return true;
    } catch (error) {
      if (!hasStatus(error, STATUS.stale)) throw error;
      await exchange(id, draft, true);
      return false;
    } finally {
      await refresh();
    }
  });
}

function keepUp() {
  for (const [id, draft] of state.heard ? drafts : []) {
    const image = state.images.get(id);
    if (!image || (image.added !== draft.added && !image.damage)) {
      if (holdsWork(draft)) notify("An image that you had edited was removed in another window, with those edits.");
      drafts.delete(id);
      publish();
    } else if (id === state.id || holdsWork(draft)) synchronise(id, draft);
    else if (drafts.size > KEPT) drafts.delete(id);
  }
}

export function startDrafts() {
  publish();
  watch(() => [state.heard], keepUp);
  addEventListener("beforeunload", (event) => {
    if ([...drafts.values()].some(holdsWork)) event.preventDefault();
  });
}
