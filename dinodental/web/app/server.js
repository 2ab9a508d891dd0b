// Requests to the server, and following what changes there.
/** @import { PackedEntry } from "web/types.js" */
import { changeImages } from "web/navigation.js";
import { state, update } from "web/store.js";
import { nameKey } from "web/words.js";

const FOLLOW_MS = 1000;
const PATIENCE_MS = 30_000; // for any answer but those that wait for the model
const AWAY = "The server is away. Is `dinodental serve` still running?";

export const BLIND_STORAGE = "dinodental blind reader";
/** Who reads blind in this window, if anyone. */
export const BLIND_READER = sessionStorage.getItem(BLIND_STORAGE) ?? "";

/** The statuses that the page acts on. A server that is away has none. */
export const STATUS = { away: 0, created: 201, missing: 404, stale: 409, invalid: 422, damaged: 424, busy: 503 };

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {number[]} statuses */
export const hasStatus = (error, ...statuses) => error instanceof Refusal && statuses.includes(error.status);

/** The part of an address that says whose reading an edit belongs to. */
export const byReader = () => new URLSearchParams({ reader: state.reader, blind: String(Boolean(BLIND_READER)) });

/** What a blind reader may know of an image. @param {PackedEntry} image @returns {PackedEntry} */
function blinded(image) {
  const reviewed = (image.signed_by ?? []).map(nameKey).includes(nameKey(BLIND_READER));
  return { ...image, blind: true, reviewed, findings: [], teeth: 0, doubt: 0, to_settle: false };
}

/** @param {string} why */
function beAway(why) {
  update({ away: why });
  return new Refusal(STATUS.away, why);
}

/**
 * Throws an error with the server's words, unless it succeeds.
 * @param {"GET" | "PUT" | "POST" | "DELETE"} method
 * @param {string} path
 * @param {object} [content] A form, or what is sent as JSON.
 * @returns {Promise<{status: number, content: any}>}
 */
export async function request(method, path, content) {
  const json = { body: JSON.stringify(content), headers: { "Content-Type": "application/json" } };
  const signal = method === "POST" ? null : AbortSignal.timeout(PATIENCE_MS);
  const { ok, status, headers, text } = await fetch(path, {
    method,
    signal,
    ...(content instanceof FormData ? { body: content } : json),
  })
    .then(async (answer) => ({
      ok: answer.ok,
      status: answer.status,
      headers: answer.headers,
      text: await answer.text(),
    }))
    .catch(() => Promise.reject(beAway(AWAY)));
  const answer = text && headers.get("Content-Type") === "application/json" ? JSON.parse(text) : null;
  if (ok) return { status, content: answer };
  if (status === 401) throw beAway(answer?.detail ?? AWAY); // it was started again, with a new token
  if (status > 501 && !answer) throw beAway(AWAY); // a proxy answered for it
  throw new Refusal(status, answer?.detail ?? `The server failed (${status}). Its terminal tells why.`);
}

let cursor = "";
let refreshing = Promise.resolve();

async function fetchChanges() {
  /** @type {{content: {cursor: string, whole: boolean, changed: PackedEntry[], removed: string[], edition: string}}} */
  const { content } = await request("GET", `images?since=${cursor}&shown=${state.id ?? ""}`);
  if (content.cursor !== cursor)
    changeImages(
      BLIND_READER ? content.changed.map(blinded) : content.changed,
      content.whole ? [...state.images.keys()] : content.removed,
    );
  cursor = content.cursor;
  update({ away: "", heard: state.heard + 1, edition: content.edition });
}

/** Brings the list of images up to date, if the server answers. The next call makes up for one that failed. */
export function refresh() {
  refreshing = refreshing.then(fetchChanges).catch((error) => {
    if (!(error instanceof Refusal)) reportError(error);
  });
  return refreshing;
}

/** @param {number} ms */
export const pause = (ms = FOLLOW_MS) => new Promise((resolve) => setTimeout(resolve, ms));

export async function followServer() {
  for (const event of ["focus", "online"]) addEventListener(event, refresh);
  for (;;) {
    await refresh();
    await pause();
  }
}
