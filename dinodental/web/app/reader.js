// The name under which this window edits and signs.
import { BLIND_READER } from "web/app/server.js";
import { input, make } from "web/dom.js";
import { ask } from "web/messages.js";
import { state, update, watch } from "web/store.js";

const STORAGE = "dinodental reviewer";

/** @param {string} text */
function setReader(text) {
  update({ reader: text.trim() });
  localStorage.setItem(STORAGE, state.reader);
}

/** Resolves to whether the reader has given a name. */
export async function askForName() {
  const field = make("input", {
    type: "text",
    ariaLabel: "Name",
    required: true,
    pattern: ".*\\S.*",
    maxLength: input("reviewer").maxLength,
  });
  if (
    (await ask(
      "What is your name?",
      ["It is kept with all that you change or confirm.", field],
      ["Go on", "Cancel"],
    )) === "Go on"
  ) {
    setReader(field.value);
  }
  return Boolean(state.reader);
}

export function startReader() {
  const field = input("reviewer");
  update({ reader: BLIND_READER || (localStorage.getItem(STORAGE) ?? "") });
  field.oninput = () => setReader(field.value);
  watch(
    () => [state.reader],
    () => {
      if (field.value.trim() !== state.reader) field.value = state.reader;
    },
  );
}
