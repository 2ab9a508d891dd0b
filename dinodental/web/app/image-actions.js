// What can be done to the open image as a whole: turning it, removing it, and getting back a damaged one.
/** @import { Entry, Review } from "web/types.js" */
import { actOnShown } from "web/app/drafts.js";
import { askForName } from "web/app/reader.js";
import { byReader, refresh, request } from "web/app/server.js";
import { mirrored, rotated, turnReview } from "web/app/turning.js";
import { addCommand } from "web/commands.js";
import { button, fillOrHide, make } from "web/dom.js";
import { ask, causeOf, notify } from "web/messages.js";
import { openImage, openReview, state, update, watch } from "web/store.js";
import { finishWork } from "web/tools.js";

const CHANGED = "Nothing was done, since the image has changed meanwhile.";

let isBusy = false;

/** @param {(image: Entry) => Promise<unknown>} act */
const action = (act) => async () => {
  const image = openImage();
  if (!image || isBusy || !(await finishWork())) return;
  isBusy = true;
  update({});
  await act(image).catch((error) => notify(causeOf(error)));
  await refresh();
  isBusy = false;
  update({});
};

/** Resolves to whether the reader agrees to what turning does to people's work. @param {Review} review */
async function mayTurn(review) {
  if (!review.reviewed && [...review.teeth, ...review.findings].every((mark) => mark.state === "proposed")) return true;
  const text =
    "Findings that people drew, accepted or rejected turn with it. Teeth are found and numbered anew, without " +
    "people's corrections, and a signature comes off. This cannot be undone.";
  const answer = await ask("Turn the image, and examine it again?", [text], ["Cancel", "Turn it"]);
  return answer === "Turn it" && Boolean(state.reader || (await askForName()));
}

/** @param {(turn: number) => number} change */
function turning(change) {
  return action(async (image) => {
    const review = openReview();
    if (!review || !(await mayTurn(review))) return;
    const turned = turnReview(review, image, change(review.turn));
    const post = async (/** @type {number} */ revision) =>
      (await request("POST", `images/${image.id}/turn?${byReader()}`, { ...turned, revision })).content;
    notify("Examining the image again…");
    notify(review === openReview() && (await actOnShown(post)) ? "" : CHANGED);
  });
}

const remove = action(async (image) => {
  const review = openReview();
  const text = `${image.name} and its corrections are deleted from the workspace. This cannot be undone.`;
  if ((await ask("Remove this image?", [text], ["Cancel", "Remove"])) !== "Remove") return;
  const send = (/** @type {number} */ revision) =>
    request("DELETE", `images/${image.id}?revision=${revision}`).then(() => null);
  if (image.damage) await send(image.revision);
  else if (!review || review !== openReview() || !(await actOnShown(send))) notify(CHANGED);
});

const restore = action((image) => request("POST", `images/${image.id}/restore`));

function drawDamage() {
  const damage = openImage()?.damage;
  const label = damage?.restorable ? "Restore its last good state" : "Examine it again";
  const note = damage?.restorable ? "" : "There is no earlier copy of its corrections. ";
  const text = [
    make("p", {}, damage?.cause ?? ""),
    make("p", {}, `${note}The damaged file is kept, in the folder damaged.`),
  ];
  fillOrHide(
    "damage",
    damage ? [make("h1", {}, "This image's review is damaged"), ...text, button(label, restore, "primary")] : [],
  );
}

export function startImageActions() {
  const when = () => openReview() && !isBusy;
  addCommand({ button: "turn-left", run: turning((turn) => rotated(turn, -1)), when });
  addCommand({ button: "turn-right", run: turning((turn) => rotated(turn, 1)), when });
  addCommand({ button: "mirror", run: turning(mirrored), when });
  addCommand({ button: "remove", run: remove, when: () => when() || openImage()?.damage });
  watch(() => [openImage()?.damage], drawDamage);
}
