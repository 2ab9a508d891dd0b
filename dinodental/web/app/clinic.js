// What waits in the outbox, and what the watched folder or the DICOM port brought that could not be examined.
import { pause, request } from "web/app/server.js";
import { element, fill, make } from "web/dom.js";

const FOLLOW_MS = 2000;

/** @param {string} id @param {string[]} lines */
function list(id, lines) {
  const own = /** @type {HTMLElement} */ (element(id).querySelector("ul"));
  const items = lines.map((line) => make("li", {}, line));
  if (own.textContent !== lines.join("")) fill(own, items);
  element(id).hidden = !lines.length;
}

/** While the server is away, the last that was heard stays. */
export async function followClinic() {
  for (;;) {
    const answer = await request("GET", "clinic").catch(() => null);
    if (answer) {
      list("outbox", answer.content.delays);
      list("not-examined", answer.content.problems);
    }
    await pause(FOLLOW_MS);
  }
}
