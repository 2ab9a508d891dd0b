// The patient code. It is no part of a reading, so it needs no name, is not undone, and leaves the signature on.
import { changeDraft } from "web/app/drafts.js";
import { element, input } from "web/dom.js";
import { openReview, state, watch } from "web/store.js";
import { nameKey } from "web/words.js";

/** The other images' codes, each patient once, by their `nameKey`. */
function knownCodes() {
  const others = [...state.images.values()].filter((image) => image.patient && image.id !== state.id);
  return new Map(others.map(({ patient }) => [nameKey(patient), patient]));
}

/** @param {string} patient */
function setPatient(patient) {
  const review = openReview();
  if (review && patient !== review.patient) changeDraft({ mine: { ...review, patient } });
}

export function startPatient() {
  const field = input("patient");
  field.oninput = () => setPatient(field.value.trim()); // each letter is saved, so none can go to another image
  field.onchange = () => setPatient(knownCodes().get(nameKey(field.value)) ?? field.value.trim());
  field.onfocus = () =>
    element("patients").replaceChildren(...[...knownCodes().values()].map((code) => new Option(code)));
  watch(
    () => [state.id, openReview()?.patient],
    () => {
      const patient = openReview()?.patient;
      field.readOnly = patient === undefined; // a disabled field would lose the keys
      if (field.value.trim() !== patient) field.value = patient ?? "";
    },
  );
}
