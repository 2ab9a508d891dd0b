// Whether all is saved, whether the server is there, and how many images are reviewed.
import { button, element, fillOrHide } from "web/dom.js";
import { state, update, watch } from "web/store.js";

/** "Saved" is shown only while the server answers, and has every edit on disk. */
function saving() {
  if (state.conflicts.size) return "Not saved: choose a version";
  if (state.unsaved) return state.away || state.refusal ? "Not saved: trying again" : "Saving…";
  return state.away ? "Server away" : "Saved";
}

function drawSaving() {
  const trouble = state.away || state.refusal;
  const promise = state.unsaved ? " Keep this page open, and your edits will be saved as soon as they can be." : "";
  Object.assign(element("saved"), {
    textContent: saving(),
    className: trouble || state.conflicts.size ? "failed" : "",
  });
  fillOrHide("trouble", [trouble && trouble + promise]);
}

function drawChanged() {
  const seen = button("OK", () => update({ changedElsewhere: false }));
  fillOrHide("changed", state.changedElsewhere ? ["Another window has changed this image", seen] : []);
}

function drawTally() {
  const done = [...state.images.values()].filter((image) => image.reviewed).length;
  element("tally").textContent = state.images.size ? `${done} of ${state.images.size} reviewed` : "";
}

export function startStatus() {
  watch(() => [saving(), state.away, state.refusal], drawSaving);
  watch(() => [state.changedElsewhere], drawChanged);
  watch(() => [state.images], drawTally);
  watch(
    () => [state.heard > 0],
    () => document.body.classList.toggle("starting", !state.heard),
  );
}
